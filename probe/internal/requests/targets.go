package requests

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/textfile"
)

const (
	// maxBodies limits the sum of the body files that a targets file names.
	maxBodies  = 256 << 20
	maxTargets = 10_000
)

var (
	requestLine = regexp.MustCompile(`^([A-Za-z]+)\s+([^\s:]\S*(?:\s.*)?)$`)
	bareURL     = regexp.MustCompile(`^[A-Za-z]+://`)
	jsonStart   = regexp.MustCompile(`^\s*[{[]`)

	errTargetURL   = errors.New("the URL cannot be read: write it as http://HOST/PATH, with nothing after it")
	errTargetLines = errors.New("the target cannot be read: write 'METHOD URL', then any 'Name: value' lines, then any '@FILE' for the body")
)

// readTargets reads a file in either of vegeta's formats. The body and headers of defaults apply
// to every target that has none of its own.
func readTargets(path string, defaults vegeta.Target) ([]vegeta.Target, error) {
	text, err := textfile.Read(path, options.MaxFile)
	if err != nil {
		return nil, fmt.Errorf("--targets: %w", err)
	}
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "#"), strings.HasPrefix(line, "//"), strings.HasPrefix(line, "```"):
			lines[i] = "" // a comment, or the fence around text copied from Markdown
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			return nil, fmt.Errorf("%s:%d: the line is not UTF-8: save the file as UTF-8", path, i+1)
		}
	}
	var blocks []block
	parse := parseJSONTarget
	if content := strings.Join(lines, "\n"); jsonStart.MatchString(content) {
		blocks = splitJSON(content)
	} else {
		blocks, parse = splitPlain(lines), parsePlainTarget
	}
	if len(blocks) == 0 || len(blocks) > maxTargets {
		return nil, fmt.Errorf("%s holds %d targets: give 1 to %d, each a line such as 'GET http://web/'", path, len(blocks), maxTargets)
	}
	targets := make([]vegeta.Target, len(blocks))
	files := newBodyFiles(filepath.Dir(path))
	for i, block := range blocks {
		body, err := defaults.Body, block.err
		if err == nil && block.bodyFile != "" {
			body, err = files.read(block.bodyFile)
		}
		if err == nil {
			targets[i], err = parse(block.text, body)
		}
		if err == nil {
			err = completeTarget(&targets[i], defaults.Header)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, block.line, err)
		}
	}
	return targets, nil
}

type block struct {
	line int
	text string
	// bodyFile is the path of its @FILE line, which text leaves out.
	bodyFile string
	err      error
}

// splitPlain splits the file into targets, so that an error can name its line. It also handles two things
// that vegeta misreads: a last line with no newline, and a bare URL, which it takes for a header.
func splitPlain(lines []string) []block {
	var blocks []block
	for i, line := range lines {
		line = strings.TrimSpace(strings.ReplaceAll(line, "\u00a0", " "))
		request := requestLine.FindStringSubmatch(line)
		switch {
		case line == "":
		case len(line) >= bufio.MaxScanTokenSize-1:
			return append(blocks, block{line: i + 1, err: errors.New("the line is over 64 KiB: use the JSON format")})
		case request != nil:
			blocks = append(blocks, block{line: i + 1, text: strings.ToUpper(request[1]) + " " + request[2] + "\n"})
		case bareURL.MatchString(line):
			return append(blocks, block{line: i + 1, err: errors.New("the URL has no method: put one before it, such as GET")})
		case len(blocks) == 0 || blocks[len(blocks)-1].bodyFile != "":
			return append(blocks, block{line: i + 1, err: errTargetLines})
		case strings.HasPrefix(line, "@"):
			blocks[len(blocks)-1].bodyFile = filepath.Clean(strings.TrimSpace(line[1:]))
		default:
			blocks[len(blocks)-1].text += line + "\n"
		}
	}
	return blocks
}

func parsePlainTarget(text string, body []byte) (target vegeta.Target, err error) {
	err = vegeta.NewHTTPTargeter(strings.NewReader(text), body, nil)(&target)
	// vegeta's other errors quote the line, which may hold a secret.
	switch {
	case err == nil:
		return target, nil
	case strings.HasPrefix(err.Error(), "bad URL"):
		return target, errTargetURL
	}
	return target, errTargetLines
}

func completeTarget(target *vegeta.Target, defaults http.Header) error {
	if address, err := url.Parse(target.URL); err != nil || address.Hostname() == "" || strings.ContainsAny(target.URL, " \t") {
		return errTargetURL
	}
	own := http.Header{}
	for name, values := range target.Header {
		name = http.CanonicalHeaderKey(name)
		own[name] = append(own[name], values...)
	}
	for name, values := range defaults {
		if own[name] == nil {
			own[name] = values
		}
	}
	target.Header = own
	return load.CheckHeader(own)
}

// bodyFiles reads the files that @FILE names, each only once, so that targets share one copy.
type bodyFiles struct {
	dir    string
	byPath map[string][]byte
	size   int
}

func newBodyFiles(dir string) *bodyFiles { return &bodyFiles{dir: dir, byPath: map[string][]byte{}} }

func (b *bodyFiles) read(name string) ([]byte, error) {
	path := options.Options{Dir: b.dir}.Resolve(name)
	if body, known := b.byPath[path]; known {
		return body, nil
	}
	body, err := textfile.ReadRaw(path, options.MaxFile)
	if err != nil {
		return nil, err
	}
	if b.size += len(body); b.size > maxBodies {
		return nil, fmt.Errorf("with %s, the bodies are over the limit of %d MiB in all: use fewer or smaller ones", path, maxBodies>>20)
	}
	b.byPath[path] = body
	return body, nil
}

var methodName = regexp.MustCompile(`^[A-Za-z-]+$`)

var errTargetJSON = errors.New(`the JSON cannot be read: write each target as {"method": "GET", "url": "http://web/"}`)

// splitJSON takes objects one after another, or in a list, over any number of lines.
func splitJSON(text string) []block {
	var blocks []block
	decoder := json.NewDecoder(strings.NewReader(text))
	listed := strings.HasPrefix(strings.TrimSpace(text), "[")
	if listed {
		_, _ = decoder.Token() // the bracket
	}
	line, counted := 1, 0
	nextLine := func() int {
		start := len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], ", \t\n"))
		line, counted = line+strings.Count(text[counted:start], "\n"), start
		return line
	}
	for decoder.More() {
		var object json.RawMessage
		start := nextLine()
		if decoder.Decode(&object) != nil {
			return append(blocks, block{line: start, err: errTargetJSON})
		}
		blocks = append(blocks, block{line: start, text: string(object)})
	}
	var err error
	if listed {
		_, err = decoder.Token()
	}
	if _, end := decoder.Token(); err != nil || !errors.Is(end, io.EOF) {
		return append(blocks, block{line: nextLine(), err: errTargetJSON})
	}
	return blocks
}

// parseJSONTarget reads vegeta's format. vegeta's own reader ignores a misspelt key, and quotes secrets in errors.
func parseJSONTarget(text string, body []byte) (vegeta.Target, error) {
	var given struct {
		Method, URL, Body string
		Header            map[string]headerValues
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&given)
	switch given.Method = strings.TrimSpace(given.Method); {
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		return vegeta.Target{}, fmt.Errorf("%s: use method, url, header and body", strings.TrimPrefix(err.Error(), "json: "))
	case err != nil:
		return vegeta.Target{}, errTargetJSON
	case given.Method == "":
		return vegeta.Target{}, errors.New(`the target has no method: add one, such as "method": "GET"`)
	case !methodName.MatchString(given.Method):
		return vegeta.Target{}, fmt.Errorf("the method cannot be %q: give one word, such as POST", given.Method)
	}
	target := vegeta.Target{Method: strings.ToUpper(given.Method), URL: strings.TrimSpace(given.URL), Body: body, Header: http.Header{}}
	for name, values := range given.Header {
		target.Header[name] = values
	}
	if given.Body != "" {
		if target.Body, err = base64.StdEncoding.DecodeString(given.Body); err != nil {
			return target, errors.New("the body is not base64: encode it, as vegeta's JSON format asks")
		}
	}
	return target, nil
}

// headerValues is a JSON list of strings, or one string.
type headerValues []string

func (v *headerValues) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*v = headerValues{""}
		return json.Unmarshal(data, &(*v)[0])
	}
	return json.Unmarshal(data, (*[]string)(v))
}
