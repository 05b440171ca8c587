package cluster

import (
	"reflect"
	"slices"
	"strings"

	rbac "k8s.io/api/rbac/v1"
)

// Rules are the permissions of a Role.
type Rules []rbac.PolicyRule

// Allow adds a rule, unless it is there already. verbs and resources are lists of words.
// With no names, the rule covers every object.
func (r *Rules) Allow(verbs, group, resources string, names ...string) {
	rule := rbac.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources), ResourceNames: names}
	if !slices.ContainsFunc(*r, func(other rbac.PolicyRule) bool { return reflect.DeepEqual(rule, other) }) {
		*r = append(*r, rule)
	}
}
