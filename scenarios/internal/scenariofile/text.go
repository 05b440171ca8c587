package scenariofile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	// lineLayout is a line's indentation, with its key and the space after it, or its trailing space.
	lineLayout = regexp.MustCompile(`(?m)^[ \x{a0}-]*(?:[\w./-]+:[ \x{a0}]+)?|[ \x{a0}]+$`)

	syntaxError  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	codeFence    = regexp.MustCompile("(?m)^```")
	slashComment = regexp.MustCompile(`(?m)(?:^|\s)/[/*]`)
	tabIndent    = regexp.MustCompile(`(?m)^ *\t`)
	unquotedFile = regexp.MustCompile(`(?:: +|- +|[\[,] *)(@[^\s,\]}]+)`)
)

// AsYAML rewrites JSON escapes, tabs and no-break spaces that the YAML parser would misread. Line numbers stay the same.
func AsYAML(text []byte) []byte {
	switch {
	case !utf8.Valid(text):
		return text // the parser will report the line
	case json.Valid(text):
		// The parser lacks JSON's surrogate pairs and \/, and takes no tab before the first bracket.
		return jsonString.ReplaceAllFunc(bytes.ReplaceAll(text, []byte("\t"), []byte(" ")), func(quoted []byte) []byte {
			var plain string
			_ = json.Unmarshal(quoted, &plain) // it is part of valid JSON
			return []byte(strconv.Quote(plain))
		})
	}
	// Text copied from a web page is laid out with no-break spaces. Those inside a value stay.
	return lineLayout.ReplaceAllFunc(text, func(layout []byte) []byte {
		return bytes.ReplaceAll(layout, []byte("\u00a0"), []byte(" "))
	})
}

func describeSyntax(path string, text []byte, err error) error {
	match := append(syntaxError.FindStringSubmatch(err.Error()), "", "")
	advice := "correct the YAML or JSON"
	switch {
	case strings.Contains(err.Error(), "UTF") || strings.Contains(err.Error(), "control characters"):
		advice = "save the file as UTF-8"
	case strings.Contains(err.Error(), "cannot start any token") && unquotedFile.Match(text):
		advice = fmt.Sprintf("put a value that starts with @ in quotes, as %q", unquotedFile.FindSubmatch(text)[1])
	case codeFence.Match(text):
		advice = "take out the ``` lines of Markdown"
	case slashComment.Match(text):
		advice = "start a comment with #"
	case tabIndent.Match(text) && !bytes.HasPrefix(text, []byte("{")):
		advice = "indent with spaces, not tabs"
	}
	return fmt.Errorf("%s:%s: %s: %s", path, cmp.Or(match[1], "1"), strings.TrimPrefix(err.Error(), match[0]), advice)
}
