// Package load sends requests at a constant rate, without waiting for earlier ones.
// It never retries, follows a redirect or uses a proxy: each of those would hide a drop.
package load

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"golang.org/x/net/http/httpguts"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Config is plain data, so that it can be sent to an agent.
type Config struct {
	Protocol string
	Targets  []vegeta.Target
	// Address, if set, is dialled in place of each target's host and port.
	Address string
	// Family, if set, is IPv4 or IPv6: the only kind of address that a host name may give.
	Family string
	// Rate is per second, for all shards together.
	Rate float64
	// Shard says which of Shards equal parts of the load this is.
	Shard, Shards int
	Lanes         []recording.Lane
	Timeout       time.Duration
	// Backends is how many servers are expected behind the address.
	Backends int
	// Direct is set when there is no proxy on the way, so that all responses on a connection come from one pod.
	Direct bool

	ExpectStatus []StatusRange
	// ExpectCodes are the good gRPC status codes. With none, only OK is.
	ExpectCodes []int
	ExpectBody  string
	PodHeader   string
	Marking     Marking

	Script string
	Params map[string]string

	CA, Cert, Key []byte
	Insecure      bool
}

// StatusRange is an inclusive range of HTTP statuses.
type StatusRange struct{ From, To int }

// laneRate is one lane's rate in this shard, divided equally into parts.
func (c *Config) laneRate(parts int) float64 {
	return c.Rate / float64(max(1, c.Shards*len(c.Lanes)*parts))
}

func (c *Config) expects(status int) bool {
	if len(c.ExpectStatus) == 0 {
		return 200 <= status && status < 400
	}
	return slices.ContainsFunc(c.ExpectStatus, func(r StatusRange) bool { return r.From <= status && status <= r.To })
}

func (c *Config) tlsConfig(serverName string) (*tls.Config, error) {
	config := &tls.Config{
		ServerName:         serverName,
		InsecureSkipVerify: c.Insecure,
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	if len(c.CA) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(c.CA) {
			return nil, errors.New("--cacert holds no certificate: give a PEM file")
		}
	}
	if len(c.Cert) > 0 {
		pair, err := tls.X509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("--cert and --key are not a PEM certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// CheckHeader refuses what net/http would silently drop or alter.
func CheckHeader(header http.Header) error {
	for name, values := range header {
		if !httpguts.ValidHeaderFieldName(name) {
			return errors.New("a header's name is not one word: write 'Name: value'")
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) || name == "Host" && !httpguts.ValidHostHeader(value) {
				return fmt.Errorf("the value of header %s holds a character that it cannot: take it out", name)
			}
		}
	}
	return nil
}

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
