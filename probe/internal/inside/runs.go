package inside

import (
	"cmp"
	"regexp"
	"strings"
)

// A command line arrives with its arguments joined, as in "python3-mgunicornapp:app". So the kernel's name for the
// process decides, and the command line only says what an interpreter runs.
var (
	shellLine = regexp.MustCompile(`^-?((/usr)?(/local)?/bin/)?(busybox)?(ba|da|a|z|k)?sh`)
	// serverName allows for a version or a variant, as in php-fpm8.2, uwsgi-core and httpd.worker.
	serverName = regexp.MustCompile(`^(gunicorn|uvicorn|uwsgi|hypercorn|daphne|puma|unicorn|httpd|apache2|nginx|haproxy|envoy|` +
		`traefik|caddy|php-fpm|npm|yarn|pnpm|pm2|dotnet|supervisord)([\d.]*|[-_.](core|debug|prefork|worker|event|rails|runtime|python\d*))$`)
	interpreters = []struct {
		name, program *regexp.Regexp
		// otherwise is the word for any other program.
		otherwise string
	}{
		{regexp.MustCompile(`^(python|pypy)[\d.]*$`), regexp.MustCompile(
			`^(?:\S*?(?:python|pypy)[\d.]*(?:-[a-zA-Z]+?)*?(?:-m|` + binFolder + `))?(gunicorn|uvicorn|hypercorn|daphne|supervisord)`), ""},
		{regexp.MustCompile(`^(ruby[\d.]*|bundle|rails)$`), regexp.MustCompile(
			`^(?:\S*?ruby[\d.]*)?(?:` + binFolder + `)?(?:bundleexec)?(puma|unicorn)`), ""},
		{regexp.MustCompile(`^(node|nodejs|node-MainThread|next-server)$`), nodeProgram, "node"},
		{regexp.MustCompile(`^java$`), regexp.MustCompile(`(?:org\.|-D|--|/)(spring)(?:framework\.boot|\.[a-z]|-boot)`), "java"},
	}
	nodeProgram = regexp.MustCompile(`^\S*?node(?:js)?` + binFolder + `(npm|yarn|pnpm|pm2)`)
	nodeLine    = regexp.MustCompile(`^(/\S*?/bin/)?node`)
	otherWords  = map[string]string{"apache2": "httpd"}
)

// binFolder is a path that ends in bin/. It cannot run on through a script's name or an option.
const binFolder = `/?(?:\.?\w+(?:[-@.]v?\d+|-\w+)*/|\./)*?\.?bin/`

// runs returns the well-known server or launcher that a process runs, or "".
func runs(name, command string) string {
	if shellLine.MatchString(command) {
		return "" // a script has its file's name, which may be a server's
	}
	// Node 24 names its first thread so.
	if name == "MainThread" && nodeLine.MatchString(command) {
		name = "node"
	}
	if found := serverName.FindStringSubmatch(strings.ToLower(name)); found != nil {
		return cmp.Or(otherWords[found[1]], found[1])
	}
	for _, interpreter := range interpreters {
		if !interpreter.name.MatchString(name) {
			continue
		}
		if found := interpreter.program.FindStringSubmatch(command); found != nil {
			return found[1]
		}
		return interpreter.otherwise
	}
	return ""
}
