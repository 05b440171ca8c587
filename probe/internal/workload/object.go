package workload

import (
	"errors"
	"fmt"
	"strconv"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// object reads fields of an API object. A missing field reads as the zero value.
type object map[string]any

func (o object) field(path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o, path...)
	return value
}

func (o object) child(path ...string) object {
	child, _ := o.field(path...).(map[string]any)
	return child
}

func (o object) list(path ...string) []object {
	items, _ := o.field(path...).([]any)
	objects := make([]object, len(items))
	for i, item := range items {
		objects[i], _ = item.(map[string]any)
	}
	return objects
}

// text reads numbers too, as some fields are a number in one kind and a string in another.
func (o object) text(path ...string) string {
	if value := o.field(path...); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

func (o object) number(path ...string) int {
	number, _ := strconv.Atoi(o.text(path...))
	return number
}

func (o object) condition(kind string) object {
	for _, condition := range o.list("status", "conditions") {
		if condition.text("type") == kind {
			return condition
		}
	}
	return nil
}

func labelSelector(o object) (labels.Selector, error) {
	var selector meta.LabelSelector
	if o.child("spec", "selector") == nil {
		return nil, errors.New("it has none")
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.child("spec", "selector"), &selector); err != nil {
		return nil, err
	}
	return meta.LabelSelectorAsSelector(&selector)
}

func (s *State) readStrategy(name string, limits object) {
	s.Strategy, s.MaxSurge, s.MaxUnavailable = name, limits.text("maxSurge"), limits.text("maxUnavailable")
}
