package probe

import (
	"fmt"
	"regexp"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// secretArgument matches the flags whose values may be credentials. An address is one only with a user or a query.
var secretArgument = regexp.MustCompile(`(?s)^--((header|param|body|expect-body|exec|patch)=|(url|path|pushgateway)=.*[@?])`)

func (m Manifests) secret(metadata meta.ObjectMeta) *core.Secret {
	return &core.Secret{TypeMeta: typeOf("v1", "Secret"), ObjectMeta: metadata, StringData: map[string]string{}}
}

func unlessEmpty(secret *core.Secret) []runtime.Object {
	if len(secret.StringData) == 0 {
		return nil
	}
	return []runtime.Object{secret}
}

// moveSecrets rewrites arguments for the kubelet, which expands $(NAME), and returns the variables that they then need.
func moveSecrets(arguments []string, secret *core.Secret) (env []core.EnvVar) {
	for i, argument := range arguments {
		if !secretArgument.MatchString(argument) {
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
