package options

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Flag describes an option, which is both a flag and a scenario key.
type Flag struct {
	Name, Short, Usage string
	// Field returns the *string, *[]string or *bool that holds the value. If it is nil, Options.Extra holds it.
	Field func(*Options) any
	// Switch is set for a flag in Extra that takes no value.
	Switch  bool
	Choices []string
	// Check, if set, finds what else is wrong with a value.
	Check func(value string) error
	Marks []string
}

// The marks of a flag. Each becomes a pflag annotation of the same name.
const (
	// Secret marks a value that may hold credentials.
	Secret = "secret"
	// File marks the name of a file, AtFile a value that is text or @FILE, and Patch one that is YAML or a file.
	File   = "file"
	AtFile = "at-file"
	Patch  = "patch"
	// Trigger marks a flag that chooses the trigger, and Once a trigger that does nothing when it is repeated.
	Trigger = "trigger"
	Once    = "once"
)

func (f Flag) Has(mark string) bool { return slices.Contains(f.Marks, mark) }

// Value returns the flag's value as text, which is empty only if the flag was not given.
func (f Flag) Value(o Options) string {
	if f.Field == nil {
		return o.Extra[f.Name]
	}
	value := reflect.ValueOf(f.Field(&o)).Elem()
	if value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0 {
		return ""
	}
	return fmt.Sprint(value)
}

func (f Flag) Clear(o *Options) {
	if f.Field == nil {
		_ = extraValue{o, f}.Set("") // any text is valid
	} else {
		reflect.ValueOf(f.Field(o)).Elem().SetZero()
	}
}

func Bind(o *Options, flags []Flag) *pflag.FlagSet {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SortFlags = false
	for _, f := range flags {
		var field any
		if f.Field != nil {
			field = f.Field(o)
		}
		switch field := field.(type) {
		case *string:
			set.StringVarP(field, f.Name, f.Short, *field, f.Usage)
		case *[]string:
			set.StringArrayVarP(field, f.Name, f.Short, *field, f.Usage)
		case *bool:
			set.BoolVarP(field, f.Name, f.Short, *field, f.Usage)
		default:
			if added := set.VarPF(extraValue{o, f}, f.Name, f.Short, f.Usage); f.Switch {
				added.NoOptDefVal = "true"
			}
		}
		added := set.Lookup(f.Name)
		added.Annotations = map[string][]string{"choices": f.Choices}
		for _, mark := range f.Marks {
			added.Annotations[mark] = []string{"true"}
		}
	}
	return set
}

type extraValue struct {
	options *Options
	flag    Flag
}

func (v extraValue) String() string { return v.options.Extra[v.flag.Name] }

func (v extraValue) Type() string {
	if v.flag.Switch {
		return "bool"
	}
	return "string"
}

// Set replaces the map, as copies of the Options share it.
func (v extraValue) Set(text string) error {
	if on, err := strconv.ParseBool(text); v.flag.Switch && text != "" && err != nil {
		return err
	} else if v.flag.Switch && !on {
		text = ""
	}
	extra := map[string]string{}
	maps.Copy(extra, v.options.Extra)
	extra[v.flag.Name], v.options.Extra = text, extra
	return nil
}

// Given names those of flags that o sets.
func Given(o Options, flags ...Flag) (names []string) {
	for _, f := range flags {
		if f.Value(o) != "" {
			names = append(names, f.Name)
		}
	}
	return names
}

// OneOf joins two or more words as in "a, b or c".
func OneOf(words []string) string {
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}

func AtMostOne(names ...string) error {
	if len(names) > 1 {
		return fmt.Errorf("--%s do not go together: keep one", strings.Join(slices.Sorted(slices.Values(names)), " and --"))
	}
	return nil
}
