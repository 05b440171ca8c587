//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	pidFile    = "server.pid"
	scriptFile = "index.php"
)

// server is something to send load to.
type server struct {
	url string
	// prepare writes the server's files and returns its command line.
	prepare func(*bench) ([]string, error)
}

var (
	nginx  = server{"http://127.0.0.1:8080/", prepareNginx}
	phpFPM = server{"fastcgi://127.0.0.1:9000/", preparePHP}
)

const nginxConfig = `daemon off;
master_process off;
pid %[1]s;
events { worker_connections 19000; }
http {
	access_log off;
	keepalive_requests 100000000;
	client_body_temp_path %[2]s; proxy_temp_path %[2]s; fastcgi_temp_path %[2]s; uwsgi_temp_path %[2]s; scgi_temp_path %[2]s;
	server {
		listen 127.0.0.1:8080 backlog=4096;
		location / { return 200 "ok\n"; }
		location /drip { limit_rate 10; return 200 "ok\n"; }
	}
}
`

func prepareNginx(b *bench) ([]string, error) {
	config := b.path("nginx.conf")
	err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, b.path(pidFile), b.path("nginx")), 0o600)
	return []string{"nginx", "-e", "stderr", "-c", config}, err
}

const phpConfig = `[global]
pid = %s
error_log = %s
[bench]
user = root
listen = 127.0.0.1:9000
listen.backlog = 4096
pm = static
pm.max_children = 16
`

func preparePHP(b *bench) ([]string, error) {
	programs, _ := filepath.Glob("/usr/sbin/php-fpm[0-9]*") // the pattern is valid
	if len(programs) == 0 {
		return nil, errors.New("php-fpm is not installed: use 'make bench'")
	}
	config := b.path("php-fpm.conf")
	return []string{programs[len(programs)-1], "-n", "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", config}, errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, phpConfig, b.path(pidFile), b.path("php-fpm.log")), 0o600),
		os.WriteFile(b.path(scriptFile), []byte(`<?php echo "ok\n";`), 0o600))
}
