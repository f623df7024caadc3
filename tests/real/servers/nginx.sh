# shellcheck shell=bash
# nginx with config/deploy/nginx.conf, changed only in its addresses and paths.

nginx_install() { apt_install nginx openssl; }

# nginx_start UPSTREAM_URL: sets NGINX_URL. The certificate is $SCRATCH/fullchain.pem.
nginx_start() {
  local port
  free_port port
  NGINX_URL=https://127.0.0.1:$port
  openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 \
    -keyout "$SCRATCH/privkey.pem" -out "$SCRATCH/fullchain.pem" 2>/dev/null
  cat >"$SCRATCH/nginx.conf" <<CONF
daemon off;
user $(id -un) $(id -gn);
pid $SCRATCH/nginx.pid;
events {}
http {
$(for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path $SCRATCH/$kind;"; done)
$(sed -e "s|listen 443|listen 127.0.0.1:$port|" -e "s|127.0.0.1:8644|${1#http://}|" \
    -e "s|/etc/letsencrypt/live/hooks.example.com|$SCRATCH|" -e "s|/var/log/nginx|$SCRATCH|" \
    "$PROJECT/config/deploy/nginx.conf")
}
CONF
  start nginx /usr/sbin/nginx -e stderr -c "$SCRATCH/nginx.conf"
  wait_for "nginx to be ready" http --cacert "$SCRATCH/fullchain.pem" "$NGINX_URL/health"
}
