recorder: {}
input_text:
  inverter: {initial: untouched}
input_number:
  car_energy_needed: {min: 0, max: 100, initial: 20, unit_of_measurement: kWh}
  export_limit: {min: 0, max: 10000, initial: 10000, unit_of_measurement: W}
  charger: {min: 0, max: 16, initial: 16}
input_select:
  work_mode: {options: [Auto, Forced]}
input_boolean:
  pump:
script:
  battery_set_mode:
    sequence:
      - action: input_text.set_value
        data: {entity_id: input_text.inverter, value: "{{ battery_mode }} {{ power_w }}"}
template:
  - number:
      - name: Charger current
        state: "{{ states('input_number.charger') }}"
        unit_of_measurement: A
        min: 0
        max: 16
        step: 1
        set_value:
          - action: input_number.set_value
            data: {entity_id: input_number.charger, value: "{{ value }}"}
  - weather:
      - name: Home
        condition: sunny
        temperature: "{{ 50 }}"
        temperature_unit: °F
        humidity: "{{ 50 }}"
        forecast_hourly: >-
          {% set all = namespace(hours=[]) %}
          {% for ahead in range(24) %}
            {% set time = utcnow().replace(minute=0, second=0, microsecond=0) + timedelta(hours=ahead) %}
            {% set all.hours = all.hours + [{"datetime": time.isoformat(), "temperature": 32 + 9 * (time.hour % 4)}] %}
          {% endfor %}
          {{ all.hours }}
