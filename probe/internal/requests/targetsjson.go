package requests

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"
)

var methodName = regexp.MustCompile(`^[A-Za-z-]+$`)

var errTargetJSON = errors.New(`the JSON cannot be read: write each target as {"method": "GET", "url": "http://web/"}`)

// splitJSON takes objects one after another, or in a list, over any number of lines.
func splitJSON(text string) []block {
	var blocks []block
	decoder := json.NewDecoder(strings.NewReader(text))
	listed := strings.HasPrefix(strings.TrimSpace(text), "[")
	if listed {
		_, _ = decoder.Token() // the bracket
	}
	line, counted := 1, 0
	nextLine := func() int {
		start := len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], ", \t\n"))
		line, counted = line+strings.Count(text[counted:start], "\n"), start
		return line
	}
	for decoder.More() {
		var object json.RawMessage
		start := nextLine()
		if decoder.Decode(&object) != nil {
			return append(blocks, block{line: start, err: errTargetJSON})
		}
		blocks = append(blocks, block{line: start, text: string(object)})
	}
	var err error
	if listed {
		_, err = decoder.Token()
	}
	if _, end := decoder.Token(); err != nil || !errors.Is(end, io.EOF) {
		return append(blocks, block{line: nextLine(), err: errTargetJSON})
	}
	return blocks
}

// parseJSONTarget reads vegeta's format. vegeta's own reader ignores a misspelt key, and quotes secrets in errors.
func parseJSONTarget(text string, body []byte) (vegeta.Target, error) {
	var given struct {
		Method, URL, Body string
		Header            map[string]headerValues
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&given)
	switch given.Method = strings.TrimSpace(given.Method); {
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		return vegeta.Target{}, fmt.Errorf("%s: use method, url, header and body", strings.TrimPrefix(err.Error(), "json: "))
	case err != nil:
		return vegeta.Target{}, errTargetJSON
	case given.Method == "":
		return vegeta.Target{}, errors.New(`the target has no method: add one, such as "method": "GET"`)
	case !methodName.MatchString(given.Method):
		return vegeta.Target{}, fmt.Errorf("the method cannot be %q: give one word, such as POST", given.Method)
	}
	target := vegeta.Target{Method: strings.ToUpper(given.Method), URL: strings.TrimSpace(given.URL), Body: body, Header: http.Header{}}
	for name, values := range given.Header {
		target.Header[name] = values
	}
	if given.Body != "" {
		if target.Body, err = base64.StdEncoding.DecodeString(given.Body); err != nil {
			return target, errors.New("the body is not base64: encode it, as vegeta's JSON format asks")
		}
	}
	return target, nil
}

// headerValues is a JSON list of strings, or one string.
type headerValues []string

func (v *headerValues) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*v = headerValues{""}
		return json.Unmarshal(data, &(*v)[0])
	}
	return json.Unmarshal(data, (*[]string)(v))
}
