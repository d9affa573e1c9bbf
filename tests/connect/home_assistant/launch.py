"""A real Home Assistant on loopback: `python launch.py FOLDER PORT AUTOMATION_YAML`, with its own Python.

Its Nord Pool, Tibber, Amber and Forecast.Solar integrations run unchanged. Only their libraries' requests to
the vendors are answered here. The token appears in FOLDER/token when all is ready.
"""

import asyncio
import logging
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from unittest.mock import AsyncMock, patch

import aiohttp
import vendors
from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.core_config import async_process_ha_core_config
from homeassistant.helpers import recorder
from homeassistant.setup import async_setup_component
from homeassistant.util.yaml import load_yaml, parse_yaml

HERE = Path(__file__).parent
PLANE = {"declination": 30, "azimuth": 180, "modules_power": 5000}
TIBBER_TOKEN = {"access_token": "made-up", "refresh_token": "made-up", "expires_at": 4e9}
ENTRIES = {
    "nordpool": {"areas": ["SE4", "SE3"], "currency": "EUR"},
    "amberelectric": {"api_token": "made-up", "site_id": "SITE", "site_name": "Shed"},
    "tibber": {"auth_implementation": "tibber", "token": TIBBER_TOKEN},
    "forecast_solar": {"latitude": 59.3, "longitude": 18.1},
}


def stay_on_loopback(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple) and address[0] != "127.0.0.1":
            raise PermissionError(f"this test may not reach {address[0]}")


def today():
    return datetime.now(vendors.ZONE).date()


async def nord_pool(_client, _url, params):
    entries = [
        {
            "deliveryStart": f"{start:%Y-%m-%dT%H:%M:%SZ}",
            "deliveryEnd": f"{start + timedelta(minutes=15):%Y-%m-%dT%H:%M:%SZ}",
            "entryPerArea": {"SE3": round(1000 * vendors.price_per_kwh(start), 2), "SE4": 999.0},
        }
        for start in vendors.day_periods(date.fromisoformat(params["date"]), 15)
    ]
    return {
        "deliveryDateCET": params["date"],
        "updatedAt": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        "multiAreaEntries": entries,
        "blockPriceAggregates": [],
        "areaAverages": [{"areaCode": area, "price": 1.0} for area in ("SE3", "SE4")],
        "areaStates": [{"state": "Final", "areas": ["SE3", "SE4"]}],
        "currency": "EUR",
        "exchangeRate": 1,
    }


async def tibber(_client, query, *_, **__):
    def day(ahead):
        starts = vendors.day_periods(today() + timedelta(days=ahead), 15)
        return [
            {
                "startsAt": s.astimezone(vendors.ZONE).isoformat(timespec="milliseconds"),
                "total": vendors.price_per_kwh(s),
            }
            for s in starts
        ]

    prices = {"current": {"currency": "EUR"}, "today": day(0), "tomorrow": day(1)}
    home = {
        "appNickname": "Villa",
        "address": {"address1": "Storgatan 1"},
        "features": {"realTimeConsumptionEnabled": False},
        "meteringPointData": {"gridCompany": "Grid", "estimatedAnnualConsumption": 5000},
        "currentSubscription": {"status": "running", "priceInfo": prices},
        "consumption": None,
    }
    homes = [{"id": "home-1", "subscriptions": [{"status": "running"}]}]
    return {"viewer": {"name": "Owner", "userId": "1", "homes": homes, "home": home}}


def amber(*_, **__):
    """Amber counts cents that the customer pays, so a feed-in that earns is negative."""
    from amberelectric.models import CurrentInterval, ForecastInterval

    now = datetime.now(UTC)
    first = now.replace(minute=now.minute // 30 * 30, second=0, microsecond=0)
    intervals = []
    for channel, cents in (("general", 100), ("feedIn", -50)):
        for start in vendors.periods(first, first + timedelta(hours=12), 30):
            shape, end = (
                CurrentInterval if start == first else ForecastInterval,
                start + timedelta(minutes=30),
            )
            fields = {
                "type": shape.__name__,
                "duration": 30,
                "spotPerKwh": 1.0,
                "perKwh": cents * vendors.price_per_kwh(start),
                "date": start.date(),
                "nemTime": end,
                "startTime": start + timedelta(seconds=1),
                "endTime": end,
                "renewables": 50,
                "channelType": channel,
                "spikeStatus": "none",
                "descriptor": "neutral",
                "estimate": True,
            }
            intervals.append(SimpleNamespace(actual_instance=shape.from_dict(fields)))
    return intervals


async def forecast_solar(*_, **__):
    from forecast_solar import Estimate

    days = [today() + timedelta(days=ahead) for ahead in (0, 1)]
    wh = {
        datetime.fromisoformat(f"{day} {clock}").replace(tzinfo=vendors.ZONE).isoformat(): value
        for day in days
        for clock, value in vendors.SOLAR_WH_UP_TO.items()
    }
    result = {"watts": wh, "watt_hours_period": wh, "watt_hours_day": {str(day): 3400 for day in days}}
    message = {"ratelimit": {"limit": 12}, "info": {"timezone": str(vendors.ZONE)}}
    return Estimate.from_dict({"result": result, "message": message})


def add_custom_integrations_states(hass):
    """The custom Nord Pool and Octopus Energy are not on PyPI. These follow their sources."""

    def rows(ahead, key, factor):
        starts = vendors.day_periods(today() + timedelta(days=ahead), 60)
        return [
            {
                "start": s.astimezone(vendors.ZONE),
                "end": s + timedelta(hours=1),
                key: factor * vendors.price_per_kwh(s),
            }
            for s in starts
        ]

    unpublished = [row | {"value": None} for row in rows(1, "value", 1)]
    lists = {"today": [1.0], "raw_today": rows(0, "value", 100), "raw_tomorrow": unpublished}
    hass.states.async_set("sensor.nordpool_kwh_se3_eur", "20", {"unit_of_measurement": "c/kWh", **lists})
    for ahead, name in enumerate(("current", "next")):
        entity = f"event.octopus_energy_electricity_serial_mpan_{name}_day_rates"
        hass.states.async_set(
            entity, datetime.now(UTC).isoformat(), {"rates": rows(ahead, "value_inc_vat", 1)}
        )


async def add_entry(hass, domain, data):
    is_solar = domain == "forecast_solar"
    plane = {"data": PLANE, "subentry_type": "plane", "title": "Roof", "unique_id": None}
    entry = config_entries.ConfigEntry(
        domain=domain,
        data=data,
        entry_id=domain,
        title=data.get("site_name", domain),
        version=3 if is_solar else 1,
        minor_version=1,
        options={},
        source="user",
        unique_id=None,
        discovery_keys=MappingProxyType({}),
        subentries_data=[plane] if is_solar else None,
    )
    await hass.config_entries.async_add(entry)
    assert entry.state is config_entries.ConfigEntryState.LOADED, (domain, entry.reason)


async def main(folder, port, automation):
    hass = core.HomeAssistant(str(folder))
    loader.async_setup(hass)
    hass.config.skip_pip = True
    config = load_yaml(HERE / "configuration.yaml")
    config |= {
        "http": {"server_host": ["127.0.0.1"], "server_port": port},
        "automation": [parse_yaml(automation)],
    }
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    assert await async_setup_component(hass, "homeassistant", config)
    await async_process_ha_core_config(hass, {"time_zone": str(vendors.ZONE), "unit_system": "us_customary"})
    recorder.async_initialize_recorder(hass)
    for domain in ["http", "auth", "api", "websocket_api", "config", "energy", *config]:
        assert await async_setup_component(hass, domain, config), domain
    for domain, data in ENTRIES.items():
        await add_entry(hass, domain, data)
    from homeassistant.components.energy.data import async_get_manager

    roof = {
        "type": "solar",
        "stat_energy_from": "sensor.pv",
        "config_entry_solar_forecast": ["forecast_solar"],
    }
    await (await async_get_manager(hass)).async_update({"energy_sources": [roof]})
    add_custom_integrations_states(hass)
    await hass.async_start()
    await hass.async_block_till_done()
    user = await hass.auth.async_create_user("Owner", group_ids=["system-admin"])
    refresh = await hass.auth.async_create_refresh_token(
        user,
        client_name="gridhelm",
        token_type="long_lived_access_token",
        access_token_expiration=timedelta(days=1),
    )
    (folder / "token.new").write_text(hass.auth.async_create_access_token(refresh))
    (folder / "token.new").rename(folder / "token")
    await asyncio.Event().wait()


class LoopbackResolver(aiohttp.ThreadedResolver):
    """Home Assistant's own would join the network's multicast groups."""

    def __init__(self, _hass):
        super().__init__()

    async def real_close(self):
        await self.close()


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    logging.basicConfig(level=logging.WARNING)
    for target, stand_in in {
        "homeassistant.components.http.async_get_source_ip": AsyncMock(return_value="127.0.0.1"),
        "homeassistant.helpers.aiohttp_client._async_make_resolver": LoopbackResolver,
        "homeassistant.components.tibber.async_get_config_entry_implementation": AsyncMock(),
        "pynordpool.NordPoolClient._get": nord_pool,
        "tibber.Tibber.execute": tibber,
        "tibber.data_api.TibberDataAPI._make_request": AsyncMock(return_value={"homes": []}),
        "amberelectric.AmberApi.get_current_prices": amber,
        "forecast_solar.ForecastSolar.estimate": forecast_solar,
    }.items():
        patch(target, stand_in).start()
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]))
