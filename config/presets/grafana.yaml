about: Grafana's alerts
route:
  auth: [grafana, bearer, basic]
  event_from: status
  thread_key: "{groupKey}"
  thread_ends_on: [resolved]
  alert:
    # The legacy alerting of Grafana 10 and earlier has a ruleId, a ruleName and a state.
    when: {not: {field: state, in: [paused, pending]}}
    key: ["{groupKey}", "rule {ruleId}"]
    title: ["{commonLabels.rulename}", "{commonLabels.alertname}", "{alerts.0.labels.rulename}", "{alerts.0.labels.alertname}", "{ruleName}", "{title}"]
    severity: "{commonLabels.severity}"
    labels: commonLabels
    members: alerts.*.fingerprint
    resolved_when: {any: [{field: status, equals: resolved}, {all: [{field: ruleId, exists: true}, {field: state, equals: ok}]}]}
  template: |
    {% set prose = ["summary", "description", "message"] -%}
    {#- Grafana's own title and message only repeat the alerts. Those that someone has written are shown. -#}
    {% if alerts and title and title[:8] not in ["[FIRING:", "[RESOLVE"] %}**{{ title | truncate(300) }}**
    {% endif -%}
    {% if alerts and message and (message | trim)[:10] not in ["**Firing**", "**Resolved"] %}{{ message | trim | truncate(1000) }}

    {% endif -%}
    {% for alert in ((alerts or []) | sort(attribute="status"))[:10] -%}
    {% set labels = alert.labels or {} -%}
    {% set notes = alert.annotations or {} -%}
    {#- A rule that cannot be evaluated fires with its own words, which then describe what nobody has measured. -#}
    {% set trouble = {"DatasourceNoData": "No data", "DatasourceError": "Query failed"}[labels.alertname] -%}
    {% set title = labels.rulename or labels.alertname or title -%}
    {% if alert.status == "resolved" %}✅ **Resolved{% elif trouble %}❔ **{{ trouble }}{% else %}🔥 **Firing{% endif %}: {{ title }}**{% if labels.severity %} · {{ labels.severity }}{% endif %}
    {%- if notes.grafana_state_reason in ["MissingSeries", "Paused", "RuleDeleted", "NoData"] and alert.status == "resolved" %}
    It may not have recovered: Grafana stopped measuring it.
    {%- elif trouble %}
    {{ "The rule gets data again." if alert.status == "resolved" else "The rule cannot be evaluated, so it is not known whether its condition holds." }}
    {%- endif %}
    {%- for name in prose if notes[name] and not trouble %}
    {{ notes[name] | trim | truncate(300) }}
    {%- endfor %}
    {%- for name, text in notes | items if text and name not in prose and name != "runbook_url" and name[:2] != "__" %}
    {{ name }}: {{ text | trim | truncate(300) }}
    {%- endfor %}
    {%- for name in labels | reject("in", ["alertname", "rulename", "severity", "grafana_folder"]) %}{{ "\n" if loop.first else ", " }}{{ name }}={{ labels[name] }}{% endfor %}
    {%- for name, value in (alert["values"] or {}) | items %}{{ "\nValues: " if loop.first else ", " }}{{ name }}={{ value | round(3) if value is float and value | abs >= 0.1 else value }}{% endfor %}
    {%- if alert.valueString and not alert["values"] %}
    Values: {{ alert.valueString | replace("metric='' ", "") | replace("labels={} ", "") | truncate(300) }}
    {%- endif %}
    {%- for name, url in [("Runbook", notes.runbook_url), ("Graph", alert.imageURL), ("Panel", alert.panelURL or alert.dashboardURL), ("Rule", alert.generatorURL), ("Silence", alert.silenceURL if alert.status != "resolved")] if url %}{{ "\n" if loop.first else " · " }}[{{ name }}]({{ url }}){% endfor %}

    {% else -%}
    {{ {"ok": "✅ ", "alerting": "🔥 "}[state] or "" }}**{{ title or "Grafana alert" }}**
    {%- if message or not title %}
    {{ (message or __raw__ | tojson) | truncate(1000) }}
    {%- endif %}
    {%- for match in (evalMatches or [])[:10] %}{{ "\nValues: " if loop.first else ", " }}{{ match.metric }}={{ match.value }}{% endfor %}
    {%- for name, url in [("Graph", imageUrl), ("Rule", ruleUrl)] if url %}{{ "\n" if loop.first else " · " }}[{{ name }}]({{ url }}){% endfor %}
    {% endfor -%}
    {% set more = (alerts or [])[10:] | length + (truncatedAlerts or 0) -%}
    {% if more %}… and {{ more }} more in [Grafana]({{ externalURL }}){% endif %}

setup: |
  In Grafana, open Alerting → Contact points → Add contact point, and choose Webhook:
    URL                                  {url}
    Authorization Header - Scheme        Bearer
    Authorization Header - Credentials   {secret}
  Or give the secret to its HMAC Signature, and name the timestamp header X-Grafana-Alerting-Timestamp.

sample_event: firing
sample:
  version: "1"
  status: firing
  groupKey: '{}:{alertname="Slow checkout"}'
  title: "[FIRING:1] Slow checkout"
  externalURL: https://grafana.example/
  alerts:
    - status: firing
      labels: {alertname: Slow checkout, grafana_folder: Shop, service: checkout}
      annotations: {summary: p99 latency is above 2 s}
      values: {A: 2.71828, C: 1}
      generatorURL: https://grafana.example/alerting/grafana/a1/view
      silenceURL: https://grafana.example/alerting/silence/new
      panelURL: https://grafana.example/d/shop?viewPanel=2
