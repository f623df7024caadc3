about: Flux's reconciliation of Kubernetes objects
route:
  auth: [flux, bearer]
  event_from: severity
  thread_key: &key "{involvedObject.kind} {involvedObject.namespace}/{involvedObject.name}"
  filters:
    # Flux repeats this at every interval, even if nothing has changed. It still resolves an alert.
    - any:
        - {field: metadata.commit_status, exists: false}
        - {field: severity, equals: error}
  alert:
    # Progress is neither a failure nor a recovery. Nor is the rollback or the uninstall that follows a failed release.
    when:
      any:
        - {field: severity, equals: error}
        - all:
            - {field: reason, regex: '(Succeeded|^NewArtifact)$'}
            - not: {field: reason, in: [RollbackSucceeded, UninstallSucceeded]}
    key: *key
    title: "{involvedObject.kind} {involvedObject.namespace}/{involvedObject.name} has failed"
    severity: "{severity}"
    labels: involvedObject
    resolved_when: {field: severity, not_equals: error}
  template: |
    {% if involvedObject -%}
      {{ "❌" if severity == "error" else "↩️" if reason in ["RollbackSucceeded", "UninstallSucceeded"] else "✅" if "Succeeded" in (reason or "") else "ℹ️" }} **{{ involvedObject.kind }} {{ involvedObject.namespace }}/{{ involvedObject.name }}: {{ reason }}**
    {{ message | trim | truncate(1000) }}
      {%- for name, value in (metadata or {}) | items if "token" not in name and "digest" not in name %}
    {{ name | split("/") | last }}: {{ value | truncate(100) }}
      {%- endfor %}
    {%- else -%}
      {{ __raw__ | outline }}
    {%- endif %}

setup: |
  Apply this to the cluster. With eventSeverity: error, the chat is quieter, but no alert is resolved.

  apiVersion: v1
  kind: Secret
  metadata: {name: hermes, namespace: flux-system}
  stringData: {token: '{secret}'}
  ---
  apiVersion: notification.toolkit.fluxcd.io/v1beta3
  kind: Provider
  metadata: {name: hermes, namespace: flux-system}
  spec: {type: generic-hmac, address: '{url}', secretRef: {name: hermes}}
  ---
  apiVersion: notification.toolkit.fluxcd.io/v1beta3
  kind: Alert
  metadata: {name: hermes, namespace: flux-system}
  spec:
    providerRef: {name: hermes}
    eventSeverity: info
    eventSources: [{kind: Kustomization, name: '*'}, {kind: HelmRelease, name: '*'}]

sample_event: error
sample:
  severity: error
  reason: HealthCheckFailed
  message: Deployment/shop/checkout is not ready
  involvedObject: {kind: Kustomization, namespace: flux-system, name: shop}
  metadata: {revision: "main@sha1:9f2c1d7"}
