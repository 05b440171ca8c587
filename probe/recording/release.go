package recording

// Service is the workload's own Service. It is recorded at the start, and when it changes.
type Service struct {
	Name     string            `json:"name"`
	Selector map[string]string `json:"selector,omitempty"`
	// TargetPort is the number or the name of the pods' port that the load's port leads to.
	TargetPort string `json:"targetPort,omitempty"`
}

// Autoscaler is a HorizontalPodAutoscaler that scales the workload.
type Autoscaler struct {
	Name string `json:"name"`
	Min  int    `json:"min"`
	Max  int    `json:"max"`
	Gone bool   `json:"gone,omitempty"`
}
