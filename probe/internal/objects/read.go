// Package objects reads Kubernetes manifests and patches, and applies them.
package objects

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	goyaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/textfile"
)

// Read reads the objects in a file, or in the YAML and JSON files of a folder.
func Read(path string) ([]*unstructured.Unstructured, error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	var objects []*unstructured.Unstructured
	for _, file := range files {
		text, err := textfile.Read(file, options.MaxFile)
		if err != nil {
			return nil, err
		}
		found, err := decodeManifests(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		objects = append(objects, found...)
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s holds no Kubernetes object: give a manifest", path)
	}
	return objects, nil
}

// hasMore reports whether text has a second YAML value, which Unmarshal would silently ignore.
func hasMore(text []byte) bool {
	values := goyaml.NewDecoder(bytes.NewReader(text))
	for first := true; ; first = false {
		var value any
		if err := values.Decode(&value); err != nil || value != nil && !first {
			return !first && !errors.Is(err, io.EOF)
		}
	}
}

func decodeManifests(text []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		object := &unstructured.Unstructured{}
		if err == nil {
			err = yaml.Unmarshal(document, &object.Object)
		}
		if err == nil && hasMore(document) {
			err = errors.New("it goes on after its end: put a line of --- between objects")
		}
		add := func(item runtime.Object) error {
			object := item.(*unstructured.Unstructured)
			if object.GetKind() == "" || object.GetAPIVersion() == "" || object.GetName() == "" {
				return errors.New("it is not a Kubernetes object: give it apiVersion, kind and metadata.name")
			}
			objects = append(objects, object)
			return nil
		}
		if err == nil && object.IsList() {
			err = object.EachListItem(add)
		} else if err == nil && len(object.Object) > 0 {
			err = add(object)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}
