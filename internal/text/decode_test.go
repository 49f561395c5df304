package text_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

func TestDecode(t *testing.T) {
	for file, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"a\xe9\xff":             "a\xe9\xff",
		"\xe9a\xff":             "\xe9a\xff",
		"模a":                    "模a",
		"\x00\x00a":             "\x00\x00a",
		"\uFEFF":                "",
		"\uFEFFa\xe9":           "a\xe9",
		"\xff\xfe\x21\x6aa\x00": "模a",
		"\xfe\xff\x6a\x21\x00a": "模a",
		"a\x00\x21\x6a":         "a模",
		"\x00a\x6a\x21":         "a模",
	} {
		got, err := io.ReadAll(text.Decode(iotest.OneByteReader(strings.NewReader(file))))
		if string(got) != want || err != nil {
			t.Errorf("%q gave %q, %v; want %q", file, got, err, want)
		}
	}
}
