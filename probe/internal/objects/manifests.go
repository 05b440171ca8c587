// Package objects reads Kubernetes manifests and patches, and applies them.
package objects

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	goyaml "go.yaml.in/yaml/v2"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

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
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		object := &unstructured.Unstructured{}
		if err == nil {
			err = utilyaml.Unmarshal(document, &object.Object)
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

// ReadPatch takes a patch, or the name of a file that holds one.
func ReadPatch(o options.Options, argument string) (any, error) {
	text := []byte(argument)
	name, marked := strings.CutPrefix(argument, "@")
	if _, err := os.Stat(o.Resolve(name)); marked || err == nil || !strings.ContainsAny(argument, ":{[") {
		if text, err = textfile.Read(o.Resolve(name), options.MaxFile); err != nil {
			return nil, err
		}
	}
	return ParsePatch(text)
}

// ParsePatch reads YAML or JSON: an object is a strategic merge patch, and a list a JSON patch.
func ParsePatch(text []byte) (any, error) {
	var patch any
	if err := yaml.UnmarshalStrict(text, &patch); err != nil {
		return nil, fmt.Errorf("the patch is neither YAML nor JSON: %w", err)
	}
	if hasMore(text) {
		return nil, errors.New("the patch has several documents: merge them into one, or use --apply for whole objects")
	}
	switch patch.(type) {
	case map[string]any, []any:
		return patch, nil
	}
	return nil, errors.New(`the patch is neither a file nor an object: give a path, or text such as '{"spec": {...}}'`)
}

// ToMergePatch turns a strategic merge patch for a workload into a JSON merge patch, by merging its pod template
// with the current one. Sent as it is, it would replace the whole list of containers.
func ToMergePatch(current *unstructured.Unstructured, patch map[string]any) (map[string]any, error) {
	patch = runtime.DeepCopyJSON(patch)
	change, found, err := unstructured.NestedMap(patch, "spec", "template")
	if err != nil || !found {
		return patch, err
	}
	template, _, err := unstructured.NestedMap(current.Object, "spec", "template")
	if err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergeMapPatch(runtime.DeepCopyJSON(template), change, core.PodTemplateSpec{})
	if err != nil {
		return nil, fmt.Errorf("the patch does not fit a pod template: %w", err)
	}
	difference, err := MergePatch(template, merged)
	if err != nil {
		return nil, err
	}
	return patch, unstructured.SetNestedMap(patch, difference, "spec", "template")
}

func MergePatch(from, to any) (patch map[string]any, err error) {
	before, fromErr := json.Marshal(from)
	after, toErr := json.Marshal(to)
	text, err := jsonpatch.CreateMergePatch(before, after)
	if err = cmp.Or(fromErr, toErr, err); err == nil {
		err = json.Unmarshal(text, &patch)
	}
	return patch, err
}

var quotedObject = regexp.MustCompile(`(?s)Invalid value: ["{].{60,}["}]: `)

// WithoutValues takes the quoted object, with its environment values, out of a validation error.
func WithoutValues(err error) error {
	var status *apierrors.StatusError
	if errors.As(err, &status) {
		status.ErrStatus.Message = quotedObject.ReplaceAllString(status.ErrStatus.Message, "")
	}
	return err
}

// Patch applies what ParsePatch returned to a workload's manifest, with no cluster.
func Patch(manifest *unstructured.Unstructured, patch any) error {
	var err error
	if object, strategic := patch.(map[string]any); strategic {
		if patch, err = ToMergePatch(manifest, object); err != nil {
			return err
		}
	}
	change, _ := json.Marshal(patch) // both were decoded from JSON
	text, _ := json.Marshal(manifest)
	if operations, notList := jsonpatch.DecodePatch(change); notList == nil {
		text, err = operations.Apply(text)
	} else {
		text, err = jsonpatch.MergePatch(text, change)
	}
	if err != nil {
		return err
	}
	return manifest.UnmarshalJSON(text)
}
