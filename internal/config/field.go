package config

import (
	"reflect"
	"strings"
	"sync"
)

// fileSuffix makes the key that reads a secret from a file.
const fileSuffix = "_file"

// A field is a struct field that has a key. Its type says how a value is read
// (a float64 is a size in MiB), and these tags say the rest:
//
//	yaml     the key
//	doc      a sentence for the schema
//	default  the value, as it would be typed, when the key is absent
//	min      the least value, as it would be typed; also of a list's items
//	max      the most items in a list
//	path     a file's name, which starts at the config's folder or at ~
//	secret   it has a _file form; "password" if only a URL's password is secret
type field struct {
	Type  reflect.Type
	Index []int

	key, doc, byDefault, min, max, secret string
	path                                  bool
}

func newField(sf reflect.StructField) field {
	tag := sf.Tag.Get
	key, _, _ := strings.Cut(tag("yaml"), ",")
	return field{
		Type: sf.Type, Index: sf.Index, key: key, doc: tag("doc"), byDefault: tag("default"),
		min: tag("min"), max: tag("max"), secret: tag("secret"), path: tag("path") != "",
	}
}

func (f field) isCommand() bool {
	return f.key == "command" && f.Type == reflect.TypeFor[[]string]()
}

// knownFields holds the result of fieldsOf by type.
var knownFields sync.Map

// fieldsOf lists the keys of a struct, and of the structs embedded in it. The
// list is shared, and must not be changed.
func fieldsOf(t reflect.Type) []field {
	if fields, ok := knownFields.Load(t); ok {
		return fields.([]field)
	}
	var fields []field
	for _, sf := range reflect.VisibleFields(t) {
		if f := newField(sf); f.key != "" {
			fields = append(fields, f)
		}
	}
	knownFields.Store(t, fields)
	return fields
}

// keysOf lists the keys that set these fields.
func keysOf(fields []field) []string {
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.key)
		if f.secret != "" {
			keys = append(keys, f.key+fileSuffix)
		}
	}
	return keys
}
