# shellcheck shell=bash
# mailpit, which takes mail only with a login, and only over TLS.

mailpit_install() {
  apt_install openssl
  conda_install mailpit 'mailpit=1.30.1'
}

# Sets MAILPIT_URL, MAILPIT_SMTP_PORT and MAILPIT_PASSWORD. $SCRATCH/mailpit.pem is its certificate.
mailpit_start() {
  local port
  free_port port
  free_port MAILPIT_SMTP_PORT
  MAILPIT_URL=http://127.0.0.1:$port
  MAILPIT_PASSWORD=$(random_secret)
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 -subj /CN=mailpit \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
    -keyout "$SCRATCH/mailpit.key" -out "$SCRATCH/mailpit.pem" &>"$SCRATCH/openssl.log"
  start mailpit env "MP_SMTP_AUTH=hermes@example.com:$MAILPIT_PASSWORD" "$CACHE/mailpit/bin/mailpit" \
    --listen "127.0.0.1:$port" --smtp "127.0.0.1:$MAILPIT_SMTP_PORT" --disable-version-check --smtp-disable-rdns \
    --smtp-tls-cert "$SCRATCH/mailpit.pem" --smtp-tls-key "$SCRATCH/mailpit.key" --smtp-require-starttls
  wait_for "mailpit to be ready" http "$MAILPIT_URL/readyz"
}
