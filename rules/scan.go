package rules

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Limits that keep compiling and evaluating quick, for expr has no time limit.
const (
	maxSource = 4096 // bytes
	maxDepth  = 32
)

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	spaces  = " \t\r\n\u00a0"
)

// A token is a piece of the source, spelt as expr wants it.
type token struct {
	text     string
	from, to int // in the source; equal for a bracket that the scanner added
	// kind is set if the token is a number.
	kind   kind
	number float64
}

func (t token) literal() literal { return literal{t.kind, number(t.number)} }

// A scanner turns what people type into what expr reads. It takes the units
// off numbers, and brackets what follows a "not", which expr would otherwise
// apply to the util of "not util > 10".
type scanner struct {
	source string
	at     int
	tokens []token
	open   []token // brackets that are not closed yet, added ones included
}

func scan(source string) ([]token, error) {
	if len(source) > maxSource {
		return nil, errorAt(maxSource, "the condition is over the limit of %d bytes; split it into several rules", maxSource)
	}
	s := scanner{source: source, tokens: make([]token, 0, len(source)/2)}
	for s.at = skip(source, 0, spaces); s.at < len(source); s.at = skip(source, s.at, spaces) {
		t, err := s.next()
		if err != nil {
			return nil, err
		}
		if err := s.emit(t); err != nil {
			return nil, err
		}
		s.at = t.to
	}
	s.endNegations()
	switch {
	case len(s.tokens) == 0:
		return nil, errorAt(0, "the condition is empty; write one such as idle or util < 10")
	case len(s.open) > 0:
		last := s.open[len(s.open)-1]
		return nil, errorAt(last.from, "this %s is never closed", last.text)
	}
	return s.tokens, nil
}

// skip returns the first offset from at whose character is not in set.
func skip(source string, at int, set string) int {
	return len(source) - len(strings.TrimLeftFunc(source[at:], func(r rune) bool { return strings.ContainsRune(set, r) }))
}

func (s *scanner) emit(t token) error {
	switch t.text {
	case "and", "or", ",":
		s.endNegations()
	case ")", "]":
		s.endNegations()
		if len(s.open) == 0 {
			return errorAt(t.from, "this %s closes nothing", t.text)
		}
		s.open = s.open[:len(s.open)-1]
	case "(", "[":
		s.open = append(s.open, t)
	}
	s.tokens = append(s.tokens, t)
	if t.text == "not" && !slices.Contains(wordOperators, s.keywordAt(t.to)) {
		bracket := token{text: "(", from: t.to, to: t.to}
		s.tokens, s.open = append(s.tokens, bracket), append(s.open, bracket)
	}
	if len(s.open) > maxDepth {
		return errorAt(t.from, "the condition is nested over the limit of %d levels", maxDepth)
	}
	return nil
}

// endNegations closes the brackets that were added after a "not".
func (s *scanner) endNegations() {
	for n := len(s.open); n > 0 && s.open[n-1].from == s.open[n-1].to; n-- {
		end := s.tokens[len(s.tokens)-1].to
		s.tokens, s.open = append(s.tokens, token{text: ")", from: end, to: end}), s.open[:n-1]
	}
}

var (
	wordOperators = []string{"in", "contains", "matches", "startsWith", "endsWith"}
	otherKeywords = []string{"and", "or", "not", "true", "false"}
)

// keywordAt returns the keyword, in any case, that comes next after at.
func (s *scanner) keywordAt(at int) string {
	at = skip(s.source, at, spaces)
	word := s.source[at:skip(s.source, at, letters+digits)]
	for _, keywords := range [][]string{wordOperators, otherKeywords} {
		for _, keyword := range keywords {
			if strings.EqualFold(word, keyword) {
				return keyword
			}
		}
	}
	return ""
}

func (s *scanner) next() (token, error) {
	rest := s.source[s.at:]
	switch {
	case startsWith(strings.TrimPrefix(rest, "."), digits):
		return s.number()
	case startsWith(rest, letters):
		return s.word()
	case startsWith(rest, "\"'`"):
		return s.quoted()
	}
	return s.symbol()
}

func startsWith(s, set string) bool { return s != "" && strings.IndexByte(set, s[0]) >= 0 }

func (s *scanner) word() (token, error) {
	t := token{from: s.at, to: skip(s.source, s.at, letters+digits)}
	switch t.text = s.source[t.from:t.to]; t.text {
	case "let":
		return t, errorAt(t.from, "a condition cannot have variables; write the value in place")
	case "if", "else":
		return t, errorAt(t.from, noBranches)
	case "nil", "null":
		return t, errorAt(t.from, noNull)
	}
	if keyword := s.keywordAt(s.at); keyword != "" {
		t.text = keyword
	}
	return t, nil
}

func (s *scanner) quoted() (token, error) {
	quote := s.source[s.at]
	for i := s.at + 1; i < len(s.source); i++ {
		switch {
		case s.source[i] == quote:
			return token{text: s.source[s.at : i+1], from: s.at, to: i + 1}, nil
		case s.source[i] == '\\' && quote != '`':
			i++
		}
	}
	return token{}, errorAt(s.at, "this quote is never closed")
}

const (
	noBranches = "a condition cannot branch; write (a and b) or (not a and c)"
	noNull     = "a missing reading is unknown, not null; test for it with known(x)"
)

// symbols lists longer ones first. Each has a spelling for expr or a refusal.
var symbols = []struct{ typed, text, refusal string }{
	{typed: "===", refusal: "write == to compare"},
	{typed: "&&", text: "and"}, {typed: "||", text: "or"},
	{typed: "==", text: "=="}, {typed: "!=", text: "!="}, {typed: "<=", text: "<="}, {typed: ">=", text: ">="},
	{typed: "≤", text: "<="}, {typed: "≥", text: ">="}, {typed: "≠", text: "!="}, {typed: "!", text: "not"},
	{typed: "=<", refusal: "write <= in place of =<"},
	{typed: "=>", refusal: "write >= in place of =>"},
	{typed: "<>", refusal: "write != in place of <>"},
	{typed: "=", refusal: "write == to compare; a single = means nothing here"},
	{typed: "&", refusal: `write "and" in place of &`},
	{typed: "|", refusal: `write "or" in place of |`},
	{typed: "..", refusal: "a condition cannot have ranges; write 9 <= hour <= 17, or a list such as [0, 1, 2]"},
	{typed: "$", refusal: "a condition cannot read $env or other variables; name a field"},
	{typed: "??", refusal: noNull},
	{typed: "?", refusal: noBranches},
}

func (s *scanner) symbol() (token, error) {
	rest := s.source[s.at:]
	for _, symbol := range symbols {
		if !strings.HasPrefix(rest, symbol.typed) {
			continue
		}
		if symbol.refusal != "" {
			return token{}, errorAt(s.at, "%s", symbol.refusal)
		}
		return token{text: symbol.text, from: s.at, to: s.at + len(symbol.typed)}, nil
	}
	if startsWith(rest, "()[],.<>+-*/%#") {
		return token{text: rest[:1], from: s.at, to: s.at + 1}, nil
	}
	r, _ := utf8.DecodeRuneInString(rest)
	if strings.ContainsRune("“”‘’„", r) {
		return token{}, errorAt(s.at, `write a plain quote (") in place of %c`, r)
	}
	return token{}, errorAt(s.at, "unexpected character %q", r)
}
