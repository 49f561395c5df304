package config

import (
	"encoding/json"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// A schema is the part of JSON Schema (2019-09) that configs need.
type schema struct {
	Dialect       string             `json:"$schema,omitempty"`
	Title         string             `json:"title,omitempty"`
	Description   string             `json:"description,omitempty"`
	Ref           string             `json:"$ref,omitempty"`
	Type          []string           `json:"type,omitempty"`
	Enum          []string           `json:"enum,omitempty"`
	Pattern       string             `json:"pattern,omitempty"`
	Default       string             `json:"default,omitempty"`
	Minimum       *int               `json:"minimum,omitempty"`
	Maximum       *int               `json:"maximum,omitempty"`
	Items         *schema            `json:"items,omitempty"`
	MaxItems      int                `json:"maxItems,omitempty"`
	Required      []string           `json:"required,omitempty"`
	Properties    map[string]*schema `json:"properties,omitempty"`
	MaxProperties int                `json:"maxProperties,omitempty"`
	Others        *others            `json:"additionalProperties,omitempty"`
	AnyOf         []*schema          `json:"anyOf,omitempty"`
	AllOf         []*schema          `json:"allOf,omitempty"`
	If            *schema            `json:"if,omitempty"`
	Then          *schema            `json:"then,omitempty"`
	Definitions   definitions        `json:"$defs,omitempty"`
}

// others describes the keys that are not listed. Without a schema there are none.
type others struct{ *schema }

func (o others) MarshalJSON() ([]byte, error) {
	if o.schema == nil {
		return []byte("false"), nil
	}
	return json.Marshal(o.schema)
}

// WriteSchema writes a JSON Schema of the config, for editors. It knows the
// keys and the forms of their values; how they combine is for [Load] to judge.
func WriteSchema(w io.Writer) error {
	defs := definitions{}
	root := defs.object(reflect.TypeFor[Config]())
	root.Dialect, root.Title, root.Definitions = "https://json-schema.org/draft/2019-09/schema", "gpuwatch config", defs
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(root)
}

// definitions holds the schemas that others refer to by name.
type definitions map[string]*schema

func (defs definitions) refer(name string, s *schema) *schema {
	defs[name] = s
	return &schema{Ref: "#/$defs/" + name}
}

// of mirrors decoder.decode.
func (defs definitions) of(t reflect.Type, f field) *schema {
	switch v := reflect.New(t).Interface().(type) {
	case custom:
		return defs.refer(strings.ToLower(t.Name()), v.schema(defs))
	case shorthand:
		keyed := defs.object(t)
		return &schema{AnyOf: []*schema{keyed.Properties[v.mainKey()], keyed}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return defs.of(t.Elem(), f)
	case reflect.Struct:
		return defs.object(t)
	case reflect.Map:
		return &schema{Type: orNull("object"), Others: &others{defs.of(t.Elem(), f)}}
	case reflect.Slice:
		item := defs.of(t.Elem(), f)
		limit, _ := strconv.Atoi(f.max)
		return &schema{AnyOf: []*schema{{Type: orNull("array"), Items: item, MaxItems: limit}, item}}
	}
	return defs.refer(scalarSchema(t))
}

func (defs definitions) object(t reflect.Type) *schema {
	object := &schema{Type: orNull("object"), Properties: map[string]*schema{}, Others: &others{}}
	for _, f := range fieldsOf(t) {
		property := defs.of(f.Type, f)
		property.Description, property.Default = f.doc, f.byDefault
		object.Properties[f.key] = property
		if f.secret != "" {
			file := defs.of(reflect.TypeFor[string](), f)
			file.Description = "A file that contains the value of " + f.key + "."
			object.Properties[f.key+fileSuffix] = file
		}
	}
	return object
}

// orNull admits an empty value, which stands for the default.
func orNull(types ...string) []string { return append(types, "null") }

// scalarSchema admits a string for any type, since a variable may stand there.
func scalarSchema(t reflect.Type) (name string, s *schema) {
	const orVariable = `|\$\{`
	if noun, words := choices(t); words != nil {
		return strings.ReplaceAll(noun, " ", "_"), &schema{Enum: words}
	}
	switch {
	case t == reflect.TypeFor[time.Duration](), t.Kind() == reflect.Float64:
		return "quantity", &schema{Type: orNull("string", "integer"), Pattern: `^(0|([0-9.]+ *[A-Za-z]+ *)+)$` + orVariable, Minimum: new(0), Maximum: new(0)}
	case t.Kind() == reflect.Int:
		return "count", &schema{Type: orNull("integer", "string"), Pattern: `^[0-9]+$` + orVariable, Minimum: new(0)}
	case t.Kind() == reflect.Bool:
		return "switch", &schema{Type: orNull("boolean", "string"), Pattern: `^(true|false|yes|no|on|off)$` + orVariable}
	}
	return "text", &schema{Type: orNull("string", "number", "boolean")}
}
