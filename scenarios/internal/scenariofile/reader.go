// Package scenariofile reads scenario files and folders. It sets each key of a scenario through the flag of the same name.
package scenariofile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios/internal/disk"
)

const (
	MaxFileSize  = 1 << 20
	maxDepth     = 32
	maxValues    = 100_000
	maxKeys      = 1000
	maxScenarios = 256
)

// Reader returns a new scenario to read into, whose keys have their defaults. They must include "name",
// and for a folder the keys that name files. The flags' annotations are those of probe.Options.FlagsOf.
type Reader func() Scenario

// Scenario is one scenario of a file. Its relative paths start from Dir, and Source is its FILE:LINE.
type Scenario struct {
	Keys        *pflag.FlagSet
	Dir, Source string
}

func (s Scenario) value(flag string) string { return s.Keys.Lookup(flag).Value.String() }

// Read returns the scenarios of a file, or of all the files under a folder.
func (r Reader) Read(path string) ([]Scenario, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return r.readFolder(path)
	}
	return r.readFile(path)
}

func (r Reader) readFile(path string) ([]Scenario, error) {
	text, err := probe.ReadText(path, MaxFileSize)
	if err != nil {
		return nil, err
	}
	text = AsYAML(text)
	file := &fileReader{newScenario: r, path: path}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return file.result()
		case err != nil:
			return nil, describeSyntax(path, text, err)
		}
		if err := file.readDocument(document.Content[0]); err != nil {
			return nil, err
		}
	}
}

// folderFile is one file of a folder, read as if it held scenarios.
type folderFile struct {
	path      string
	scenarios []Scenario
	err       error
}

// readFolder skips Kubernetes manifests, and the files that the folder's scenarios refer to.
func (r Reader) readFolder(dir string) ([]Scenario, error) {
	files, err := r.readEachFile(dir)
	if err != nil {
		return nil, err
	}
	// A request's body, such as {"name": "x"}, may be a valid scenario too, so bodies are removed first.
	bodies := r().requestFiles()
	for _, file := range files {
		for _, s := range file.scenarios {
			bodies = append(bodies, slices.DeleteFunc(s.requestFiles(), func(body string) bool { return body == disk.Abs(file.path) })...)
		}
	}
	files = slices.DeleteFunc(files, func(file folderFile) bool { return slices.Contains(bodies, disk.Abs(file.path)) })

	var all []Scenario
	for _, file := range files {
		all = append(all, file.scenarios...)
	}
	broken := slices.DeleteFunc(slices.Clone(files), func(file folderFile) bool {
		return file.err == nil || errors.Is(file.err, errManifest) ||
			slices.ContainsFunc(all, func(s Scenario) bool { return s.refersTo(file.path) })
	})
	switch {
	case len(broken) > 0:
		// The files that a broken scenario refers to look broken too. Report the error of the likeliest scenario.
		return nil, broken[max(0, slices.IndexFunc(broken, mentionsWorkload))].err
	case len(all) > 0:
		return all, nil
	case len(files) > 0:
		return nil, files[0].err
	}
	return nil, fmt.Errorf("%s holds no scenario: add a .yaml or .json file", dir)
}

func (r Reader) readEachFile(dir string) (files []folderFile, err error) {
	err = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".") && filepath.Clean(path) != filepath.Clean(dir)
		if hidden && entry.IsDir() {
			return filepath.SkipDir
		}
		if !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
			found, err := r.readFile(path)
			files = append(files, folderFile{path, found, err})
		}
		return nil
	})
	return files, err
}

func mentionsWorkload(file folderFile) bool {
	text, _ := probe.ReadText(file.path, MaxFileSize) // a file that cannot be read mentions nothing
	return bytes.Contains(text, []byte("workload"))
}

var targetBody = regexp.MustCompile(`(?m)^[ \t]*@(.+)$`)

// requestFiles lists the absolute paths of the scenario's body, its vegeta targets and their bodies.
func (s Scenario) requestFiles() (files []string) {
	const maxTargets = 16 << 20
	if name, isFile := strings.CutPrefix(s.value("body"), "@"); isFile {
		files = append(files, disk.Abs(disk.Resolve(s.Dir, name)))
	}
	if targets := disk.Resolve(s.Dir, s.value("targets")); targets != "" {
		files = append(files, disk.Abs(targets))
		text, _ := probe.ReadText(targets, maxTargets) // Scenario.Check reports a file that cannot be read
		for _, match := range targetBody.FindAllSubmatch(text, -1) {
			files = append(files, disk.Abs(disk.Resolve(filepath.Dir(targets), string(bytes.TrimSpace(match[1])))))
		}
	}
	return files
}

// refersTo reports whether the scenario names a file, or a folder that holds it.
func (s Scenario) refersTo(path string) bool {
	names := slices.Concat(s.Keys.Lookup("manifests").Value.(pflag.SliceValue).GetSlice(), strings.Fields(s.value("exec")),
		[]string{s.value("baseline"), s.value("json")})
	s.Keys.VisitAll(func(flag *pflag.Flag) {
		if Has(flag, "patch") || Has(flag, "trigger") && Has(flag, "file") {
			names = append(names, flag.Value.String())
		}
	})
	return slices.ContainsFunc(names, func(name string) bool {
		named := disk.Resolve(s.Dir, strings.TrimPrefix(name, "@"))
		// A folder that holds the scenario itself does not count, as it would hide every broken file beside it.
		return name != "" && within(path, named) && !within(s.Dir, named)
	})
}

func within(path, dir string) bool {
	relative, err := filepath.Rel(disk.Abs(dir), disk.Abs(path))
	return err == nil && filepath.IsLocal(relative)
}

var (
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	// lineLayout is a line's indentation, with its key and the space after it, or its trailing space.
	lineLayout = regexp.MustCompile(`(?m)^[ \x{a0}-]*(?:[\w./-]+:[ \x{a0}]+)?|[ \x{a0}]+$`)

	syntaxError  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	codeFence    = regexp.MustCompile("(?m)^```")
	slashComment = regexp.MustCompile(`(?m)(?:^|\s)/[/*]`)
	tabIndent    = regexp.MustCompile(`(?m)^ *\t`)
	unquotedFile = regexp.MustCompile(`(?:: +|- +|[\[,] *)(@[^\s,\]}]+)`)
)

// AsYAML rewrites JSON escapes, tabs and no-break spaces that the YAML parser would misread. Line numbers stay the same.
func AsYAML(text []byte) []byte {
	switch {
	case !utf8.Valid(text):
		return text // the parser will report the line
	case json.Valid(text):
		// The parser lacks JSON's surrogate pairs and \/, and takes no tab before the first bracket.
		return jsonString.ReplaceAllFunc(bytes.ReplaceAll(text, []byte("\t"), []byte(" ")), func(quoted []byte) []byte {
			var plain string
			_ = json.Unmarshal(quoted, &plain) // it is part of valid JSON
			return []byte(strconv.Quote(plain))
		})
	}
	// Text copied from a web page is laid out with no-break spaces. Those inside a value stay.
	return lineLayout.ReplaceAllFunc(text, func(layout []byte) []byte {
		return bytes.ReplaceAll(layout, []byte("\u00a0"), []byte(" "))
	})
}

func describeSyntax(path string, text []byte, err error) error {
	match := append(syntaxError.FindStringSubmatch(err.Error()), "", "")
	advice := "correct the YAML or JSON"
	switch {
	case strings.Contains(err.Error(), "UTF") || strings.Contains(err.Error(), "control characters"):
		advice = "save the file as UTF-8"
	case strings.Contains(err.Error(), "cannot start any token") && unquotedFile.Match(text):
		advice = fmt.Sprintf("put a value that starts with @ in quotes, as %q", unquotedFile.FindSubmatch(text)[1])
	case codeFence.Match(text):
		advice = "take out the ``` lines of Markdown"
	case slashComment.Match(text):
		advice = "start a comment with #"
	case tabIndent.Match(text) && !bytes.HasPrefix(text, []byte("{")):
		advice = "indent with spaces, not tabs"
	}
	return fmt.Errorf("%s:%s: %s: %s", path, cmp.Or(match[1], "1"), strings.TrimPrefix(err.Error(), match[0]), advice)
}
