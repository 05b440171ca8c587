package manifests

import (
	"fmt"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
)

// isSecret reports whether an argument's value may hold credentials. An address does only with a user or a query.
func isSecret(argument string) bool {
	flag, value, hasValue := strings.Cut(argument, "=")
	if slices.Contains([]string{"--url", "--path", "--pushgateway"}, flag) {
		return strings.ContainsAny(value, "@?")
	}
	return hasValue && slices.ContainsFunc(plan.Flags(), func(f options.Flag) bool { return "--"+f.Name == flag && f.Has(options.Secret) })
}

func (m Printer) secret(metadata meta.ObjectMeta) *core.Secret {
	return &core.Secret{TypeMeta: typeOf("v1", "Secret"), ObjectMeta: metadata, StringData: map[string]string{}}
}

func unlessEmpty(secret *core.Secret) []runtime.Object {
	if len(secret.StringData) == 0 {
		return nil
	}
	return []runtime.Object{secret}
}

// moveSecrets moves secret values out of arguments into secret, and returns the variables that bring them back.
// It escapes $ in the other arguments, as the kubelet expands $(NAME).
func moveSecrets(arguments []string, secret *core.Secret) (env []core.EnvVar) {
	for i, argument := range arguments {
		if !isSecret(argument) {
			arguments[i] = strings.ReplaceAll(argument, "$", "$$")
			continue
		}
		flag, value, _ := strings.Cut(argument, "=")
		name := fmt.Sprintf("ROLLPROBE_%s_%d", strings.ToUpper(strings.ReplaceAll(flag[len("--"):], "-", "_")), len(env)+1)
		secret.StringData[name], arguments[i] = value, flag+"=$("+name+")"
		env = append(env, core.EnvVar{Name: name, ValueFrom: &core.EnvVarSource{SecretKeyRef: &core.SecretKeySelector{
			LocalObjectReference: core.LocalObjectReference{Name: secret.Name}, Key: name,
		}}})
	}
	return env
}
