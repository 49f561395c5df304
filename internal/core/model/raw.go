package model

import (
	"encoding/json"
	"unicode/utf8"
)

// Raw is an argument, a path or a variable, which need not be UTF-8. In JSON
// it is a string where that loses nothing, and {"base64": …} where it would.
type Raw string

type rawBytes struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON keeps every byte.
func (r Raw) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(r)) {
		return json.Marshal(string(r))
	}
	return json.Marshal(rawBytes{[]byte(r)})
}

// UnmarshalJSON reads either form.
func (r *Raw) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(r))
	}
	var b rawBytes
	err := json.Unmarshal(data, &b)
	*r = Raw(b.Base64)
	return err
}

// Convert turns strings into Raw ones, or back.
func Convert[To, From ~string](words []From) []To {
	out := make([]To, len(words))
	for i, word := range words {
		out[i] = To(word)
	}
	return out
}
