apiVersion: postern.dev/v1alpha1
kind: SandboxContract
metadata: {name: soak}
spec:
  onViolation: deny
  rates:
    read: {requests: 100000, per: 1s}
    write: {requests: 1000, per: 1s}
  rules:
    - {name: read, methods: [GET, POST], host: api.soak.test, paths: ["/read/**"], class: read, credential: soak}
    - {name: socket, methods: [GET], host: api.soak.test, paths: [/socket], upgrade: true, credential: soak}
    - name: write
      methods: [PUT]
      host: api.soak.test
      paths: ["/write/*"]
      credential: soak
      class: write
      reversibility: idempotent
      attestation: gateway
    - {name: database, protocol: tcp, host: db.soak.test, port: 5432}
    - {name: pinned, protocol: tls, host: pinned.soak.test, port: 8443}
---
apiVersion: postern.dev/v1alpha1
kind: Credential
metadata: {name: soak}
spec:
  source:
    secret: {name: soak, key: token}
  inject:
    bearer: {}
  grants:
    - {contracts: [soak], methods: [GET], host: api.soak.test, paths: ["/**"], upgrade: true}
    - {contracts: [soak], methods: [POST], host: api.soak.test, paths: ["/read/**"], class: read}
    - {contracts: [soak], methods: [PUT], host: api.soak.test, paths: ["/write/*"], class: write}
