package inside

import (
	"strings"
	"testing"
)

func TestRunsIsTheProgramThatIsRun(t *testing.T) {
	for _, c := range [][3]string{
		{"gunicorn", "/usr/local/bin/python3.12 /usr/local/bin/gunicorn -k uvicorn.workers.UvicornWorker app:app", "gunicorn"},
		{"python3", "python3 -u -m uvicorn app:app", "uvicorn"},
		{"python", "/app/.venv/bin/python /app/.venv/bin/hypercorn app:app", "hypercorn"},
		{"python3.11", "python3.11 /opt/my-env/python3.11/bin/daphne app:app", "daphne"},
		{"python3", "gunicorn: worker [app]", "gunicorn"},
		{"python3", "python3 /srv/gunicorn/app.py", ""},
		{"python3", "python3 app.py /usr/bin/gunicorn", ""},
		{"python3", "python3 -m app --server /usr/bin/gunicorn", ""},
		{"python3", "python3 -m celery -A gunicorn", ""},
		{"supervisord", "/usr/bin/python3 /usr/bin/supervisord -c /etc/nginx.conf", "supervisord"},
		{"uwsgi-core", "uwsgi-core --ini uwsgi.ini", "uwsgi"},
		{"ruby", "puma 6.4.2 (tcp://0.0.0.0:3000) [app]", "puma"},
		{"bundle", "unicorn master -c config.rb", "unicorn"},
		{"ruby3.1", "ruby3.1 /usr/local/bin/bundle exec puma", "puma"},
		{"ruby", "ruby /srv/puma/worker.rb", ""},
		{"apache2", "apache2 -DFOREGROUND", "httpd"},
		{"nginx", "nginx: master process nginx -g daemon off;", "nginx"},
		{"nginx-prometheu", "/usr/bin/nginx-prometheus-exporter", ""},
		{"php-fpm8.2", "php-fpm: pool www", "php-fpm"},
		{"npm", "npm start", "npm"},
		{"node", "node /opt/yarn-v1.22.22/bin/yarn.js start", "yarn"},
		{"node", "node /usr/local/bin/pnpm start", "pnpm"},
		{"node", "node /app/node_modules/.bin/pm2-runtime app.js", "pm2"},
		{"PM2", "PM2 v5.3.0: God Daemon", "pm2"},
		{"node", "node /home/npm/server.js", "node"},
		{"MainThread", "node server.js", "node"},
		{"MainThread", "python3 server.py", ""},
		{"java", "java org.springframework.boot.loader.launch.JarLauncher", "spring"},
		{"java", "java -Dspring.profiles.active=live -jar app.jar", "spring"},
		{"java", "java -jar /opt/springfield/app.jar", "java"},
		{"dotnet", "dotnet Shop.dll", "dotnet"},
		{"sh", "sh -c gunicorn app:app", ""},
		{"nginx", "/bin/sh /usr/local/bin/nginx", ""},
		{"tini", "tini -- haproxy -f haproxy.cfg", ""},
	} {
		if got := runs(c[0], strings.ReplaceAll(c[1], " ", "")); got != c[2] {
			t.Errorf("%s (%s) runs %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
