package load

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rollprobe/rollprobe/probe/internal/textfile"
)

// Thousands of targets may share one large body, so nothing makes a copy of it for each.

const (
	// MaxBody is the limit on one body, and maxBodies on all the files that a targets file names.
	MaxBody   = 16 << 20
	maxBodies = 256 << 20
)

// bodyID is equal for the targets that share a body.
type bodyID struct {
	start *byte
	size  int
}

func idOf(body []byte) bodyID {
	if len(body) == 0 {
		return bodyID{}
	}
	return bodyID{&body[0], len(body)}
}

// bodyFiles reads each file once.
type bodyFiles struct {
	byPath map[string][]byte
	size   int
}

func (b *bodyFiles) read(path string) ([]byte, error) {
	if body, known := b.byPath[path]; known {
		return body, nil
	}
	body, err := textfile.ReadRaw(path, MaxBody)
	if err != nil {
		return nil, err
	}
	if b.size += len(body); b.size > maxBodies {
		return nil, fmt.Errorf("with %s, the bodies are over the limit of %d MiB in all: use fewer or smaller ones", path, maxBodies>>20)
	}
	b.byPath[path] = body
	return body, nil
}

type encodingKey struct {
	purpose string
	body    bodyID
}

// encodeOnce returns what encode first gave for this purpose and body.
func encodeOnce[T any](config *Config, purpose string, body []byte, encode func() (T, error)) (T, error) {
	key := encodingKey{purpose, idOf(body)}
	if known, found := config.encodings[key].(T); found {
		return known, nil
	}
	encoded, err := encode()
	if err == nil {
		config.encodings[key] = encoded
	}
	return encoded, err
}

// plainConfig is a Config without its JSON methods.
type plainConfig Config

// packedConfig is a Config as it is sent to an agent, with each body once.
type packedConfig struct {
	plainConfig
	Bodies [][]byte
	// BodyOf has an index into Bodies for each target.
	BodyOf []int
}

// MarshalJSON implements json.Marshaler.
func (c Config) MarshalJSON() ([]byte, error) {
	packed, indexes := packedConfig{plainConfig: plainConfig(c)}, map[bodyID]int{}
	packed.Targets = slices.Clone(c.Targets)
	for i, target := range c.Targets {
		id := idOf(target.Body)
		if _, known := indexes[id]; !known {
			indexes[id], packed.Bodies = len(packed.Bodies), append(packed.Bodies, target.Body)
		}
		packed.Targets[i].Body, packed.BodyOf = nil, append(packed.BodyOf, indexes[id])
	}
	return json.Marshal(packed)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Config) UnmarshalJSON(data []byte) error {
	var packed packedConfig
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	for i, index := range packed.BodyOf {
		if i >= len(packed.Targets) || index < 0 || index >= len(packed.Bodies) {
			return fmt.Errorf("target %d has no body %d", i, index)
		}
		packed.Targets[i].Body = packed.Bodies[index]
	}
	*c = Config(packed.plainConfig)
	return nil
}
