package scenarios

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe"
)

// folderFile is one file of a folder, read as if it held scenarios.
type folderFile struct {
	path      string
	scenarios []*Scenario
	err       error
}

// readFolder passes over manifests, and the files that its scenarios name.
func readFolder(dir string, defaults Scenario) ([]*Scenario, error) {
	files, err := readFolderFiles(dir, defaults)
	if err != nil {
		return nil, err
	}
	// A request's body, such as {"name": "x"}, may well read as a scenario too.
	bodies := map[string]bool{}
	for _, body := range defaults.bodyFiles() {
		bodies[absolute(body)] = true
	}
	for _, file := range files {
		for _, s := range file.scenarios {
			for _, body := range s.bodyFiles() {
				bodies[absolute(body)] = bodies[absolute(body)] || absolute(body) != absolute(file.path)
			}
		}
	}
	files = slices.DeleteFunc(files, func(file folderFile) bool { return bodies[absolute(file.path)] })

	var all []*Scenario
	for _, file := range files {
		all = append(all, file.scenarios...)
	}
	refused := slices.DeleteFunc(slices.Clone(files), func(file folderFile) bool {
		return file.err == nil || errors.Is(file.err, errManifest) ||
			slices.ContainsFunc(all, func(s *Scenario) bool { return s.names(file.path) })
	})
	switch {
	case len(refused) > 0:
		// The files that a broken scenario names are refused with it, and its own error is the useful one.
		return nil, refused[max(0, slices.IndexFunc(refused, mentionsWorkload))].err
	case len(all) > 0:
		return all, nil
	case len(files) > 0:
		return nil, files[0].err
	}
	return nil, fmt.Errorf("%s holds no scenario: add a .yaml or .json file", dir)
}

func readFolderFiles(dir string, defaults Scenario) (files []folderFile, err error) {
	err = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".") && filepath.Clean(path) != filepath.Clean(dir)
		if hidden && entry.IsDir() {
			return filepath.SkipDir
		}
		if !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
			found, err := readFile(path, defaults)
			files = append(files, folderFile{path, found, err})
		}
		return nil
	})
	return files, err
}

func mentionsWorkload(file folderFile) bool {
	text, _ := probe.ReadText(file.path, maxFileSize) // a file that cannot be read mentions nothing
	return bytes.Contains(text, []byte("workload"))
}

var targetBody = regexp.MustCompile(`(?m)^[ \t]*@(.+)$`)

// bodyFiles lists the files that the scenario's requests are made from.
func (s *Scenario) bodyFiles() (files []string) {
	const maxTargets = 16 << 20
	if name, isFile := strings.CutPrefix(s.Body, "@"); isFile {
		files = append(files, resolve(s.Dir, name))
	}
	if s.Targets == "" {
		return files
	}
	targets := resolve(s.Dir, s.Targets)
	text, _ := probe.ReadText(targets, maxTargets) // Check reports a file that cannot be read
	for _, match := range targetBody.FindAllSubmatch(text, -1) {
		files = append(files, resolve(filepath.Dir(targets), string(bytes.TrimSpace(match[1]))))
	}
	return append(files, targets)
}

// names reports whether the scenario refers to a file, or to its folder.
func (s *Scenario) names(path string) bool {
	named := slices.Concat(s.Setup.Manifests, strings.Fields(s.Exec), []string{s.Setup.Patch, s.Patch, s.Apply, s.Baseline, s.Outputs.JSON})
	return slices.ContainsFunc(named, func(name string) bool {
		if name == "" {
			return false
		}
		name = resolve(s.Dir, strings.TrimPrefix(name, "@"))
		// A folder that holds the scenario itself would excuse every broken file beside it.
		return within(path, name) && !within(s.Dir, name)
	})
}

// within reports whether path is dir, or is inside it.
func within(path, dir string) bool {
	relative, err := filepath.Rel(absolute(dir), absolute(path))
	return err == nil && filepath.IsLocal(relative)
}
