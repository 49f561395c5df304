package api

import (
	"encoding/json"
	"errors"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// An answer is a reply or an error, as it travels.
type answer[T any] struct {
	Reply T            `json:"reply"`
	Error *model.Error `json:"error,omitempty"`
}

// Encode returns the JSON of a call's outcome.
func Encode[T any](reply T, err error) []byte {
	var data []byte
	if err == nil {
		data, err = json.Marshal(answer[T]{Reply: reply})
	}
	if err != nil {
		return EncodeError(err)
	}
	return data
}

// EncodeError returns the JSON of a call's failure.
func EncodeError(err error) []byte {
	failure := &model.Error{Kind: model.Unavailable, Message: err.Error()}
	errors.As(err, &failure)
	data, _ := json.Marshal(answer[*None]{Error: failure}) // strings always encode
	return data
}

// Decode undoes Encode.
func Decode[T any](data []byte) (T, error) {
	var a answer[T]
	if err := json.Unmarshal(data, &a); err != nil {
		return a.Reply, model.Unavailable.Errorf("the watcher's answer is malformed; is it another version of gpuwatch? %v", err)
	}
	if a.Error != nil {
		return a.Reply, a.Error
	}
	return a.Reply, nil
}
