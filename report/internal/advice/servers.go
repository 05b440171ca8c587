package advice

import (
	"math/bits"
	"strings"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// server is how one well-known server stops. docs/fixes.md says which entries were measured.
type server struct {
	name string
	// programs start its process's or its command's name, or its Server header.
	programs []string
	// signal makes it finish its requests and exit, with no change of its code or configuration.
	signal string
	// env does the same for SIGTERM, and keptEnv stops it keeping connections.
	env, keptEnv variable
	// finish says how to make it finish its requests, and kept how to make it give up kept connections without a loss.
	finish, kept string
}

type variable struct{ name, value string }

const sigterm = "TERM"

var phpFPM = server{
	name: "php-fpm", programs: []string{"php-fpm"},
	finish: "SIGTERM kills its workers at once, and SIGQUIT, which its official image uses, waits only for process_control_timeout, " +
		"0 by default. Stop it with SIGQUIT, and set process_control_timeout = {limit}s in its [global] section.",
	kept: "Turn kept connections off in its client (fastcgi_keep_conn in nginx).",
}

var goServer = server{
	name: "written in Go",
	finish: "It finishes requests only if it catches SIGTERM, calls Server.Shutdown, and waits in main until that returns: " +
		"ListenAndServe returns at once.",
	kept: "Before Shutdown, answer with \"Connection: close\" for 2 s or more.",
}

var servers = []*server{&phpFPM, {
	name: "nginx", programs: []string{"nginx", "openresty"}, signal: "QUIT",
	finish: "SIGTERM cuts its requests, and SIGQUIT finishes them.",
	kept:   "It closes idle connections as it stops: from 1.27.4, keepalive_min_timeout lets clients use them once more.",
}, {
	name: "Apache httpd", programs: []string{"httpd", "apache"}, signal: "WINCH",
	finish: "SIGTERM cuts its requests, and SIGWINCH finishes them.",
	kept:   "It closes idle connections as it stops: KeepAlive Off avoids that.",
}, {
	name: "HAProxy", programs: []string{"haproxy"}, signal: "USR1",
	finish: "SIGTERM cuts its requests, and SIGUSR1 finishes them.",
	kept:   "It closes idle connections as it stops, unless it has 'option idle-close-on-response'.",
}, {
	name: "uWSGI", programs: []string{"uwsgi"}, env: variable{"UWSGI_HOOK_MASTER_START", "unix_signal:15 gracefully_kill_them_all"},
	finish: "SIGTERM kills its workers and reloads it, and die-on-term alone still cuts requests. " +
		"'hook-master-start = unix_signal:15 gracefully_kill_them_all', with 'master = true', makes it finish them and exit.",
}, {
	name: "gunicorn", programs: []string{"gunicorn"}, signal: sigterm, keptEnv: variable{"GUNICORN_CMD_ARGS", "--keep-alive 0"},
	finish: "On SIGTERM it finishes running requests within --graceful-timeout, but not those that wait for a worker. SIGINT and SIGQUIT cut all.",
	kept:   "It closes kept connections as it stops: --keep-alive 0 avoids them, at the cost of a connection for each request.",
}, {
	name: "uvicorn", programs: []string{"uvicorn"}, signal: sigterm,
	finish: "On SIGTERM it finishes running requests, within --timeout-graceful-shutdown if that is set.",
	kept:   "It closes idle connections as it stops: --header Connection:close avoids them.",
}, {
	name: "puma", programs: []string{"puma"}, signal: sigterm,
	finish: "On SIGTERM it finishes running requests, within force_shutdown_after if that is set. drain_on_shutdown adds those that wait to be accepted.",
	kept:   "It closes idle connections as it stops: 'queue_requests false' or, from 6.5, 'enable_keep_alives false' avoids them.",
}, {
	name: "Node.js", programs: []string{"node"},
	finish: "It finishes requests only with a handler, such as process.on('SIGTERM', () => server.close(() => process.exit())).",
	kept:   "Before server.close, answer with \"Connection: close\" for 2 s or more.",
}, {
	name: "on the JVM", programs: []string{"java", "spring"}, env: variable{"SERVER_SHUTDOWN", "graceful"},
	finish: "Spring Boot finishes requests with server.shutdown=graceful, the default only from 3.4, within " +
		"spring.lifecycle.timeout-per-shutdown-phase. Other frameworks need a shutdown hook that stops the server and waits.",
}, {
	name: "on .NET", programs: []string{"dotnet", "kestrel"}, env: variable{"DOTNET_SHUTDOWNTIMEOUTSECONDS", "{limit}"},
	finish: "ASP.NET Core finishes requests within HostOptions.ShutdownTimeout, which must be {limit} s or more here.",
}, {
	name: "Envoy", programs: []string{"envoy"},
	finish: "SIGTERM ends it at once. In a preStop hook, POST /drain_listeners?graceful to its admin port, and wait out --drain-time-s.",
}}

// recognise returns the pod's server, or nil. sure is false if only the protocol or the port suggests it.
func (a advisor) recognise(pod *timeline.Pod) (known *server, sure bool) {
	process := pod.ServerView().Server()
	names := []string{process.Runs, process.Name}
	// The Go runtime catches 25 of the 31 standard signals, and no server above catches 20.
	if process.Runs == "" && bits.OnesCount32(uint32(process.Catches)) > 20 {
		return &goServer, true
	}
	var saysPHP bool
	for _, sender := range a.Senders {
		saysPHP = saysPHP || strings.HasPrefix(sender.Software, "PHP")
		if process.PID == 0 && !a.Proxied {
			names = append(names, strings.ToLower(sender.Server))
		}
	}
	if process.PID == 0 {
		names = append(names, pod.Server().Program)
	}
	for _, s := range servers {
		for _, program := range s.programs {
			for _, name := range names {
				if strings.HasPrefix(name, program) {
					return s, true
				}
			}
		}
	}
	const fastCGIPort = 9000
	fastCGI := a.Protocol == "fastcgi"
	if process.PID == 0 && (saysPHP || fastCGI || a.Proxied && pod.Spec.Port == fastCGIPort) {
		return &phpFPM, saysPHP && fastCGI
	}
	return nil, false
}
