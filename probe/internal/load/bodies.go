package load

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Thousands of targets may share one large body, so this file avoids a copy for each.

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

type encodingKey struct {
	purpose string
	body    bodyID
}

// encodeOnce caches the result of encode for a purpose and a body.
func encodeOnce[T any](c *Client, purpose string, body []byte, encode func() (T, error)) (T, error) {
	key := encodingKey{purpose, idOf(body)}
	if known, found := c.encodings[key].(T); found {
		return known, nil
	}
	encoded, err := encode()
	if err == nil {
		c.encodings[key] = encoded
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

// MarshalJSON writes each body once.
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

// UnmarshalJSON makes the targets share their bodies again.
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
