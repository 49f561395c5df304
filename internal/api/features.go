package api

import (
	"errors"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// An older watcher would skip the fields of a request that it does not know, and do
// half of what was asked. So a request that uses such fields names them in its route,
// as in "drain+cpu-jobs". A watcher refuses it unless it finds the same in the request.

// featuresOf returns the flags that a request uses and the first release lacked.
func featuresOf[Request any](request *Request) []string {
	if r, ok := any(request).(interface{ Features() []string }); ok {
		return r.Features()
	}
	return nil
}

// What every release answers to a route that it does not know: on its socket, and
// when another host asks.
const (
	unknownRoute = "the watcher does not know this request; if it is an older gpuwatch, restart it"
	notForwarded = "cannot be asked from another host"
)

func tooOld(features []string) error {
	return model.Refused.Errorf("the watcher is an older gpuwatch that does not know --%s, so nothing was done; upgrade it, and restart it",
		strings.Join(features, " and --"))
}

// nameFeatures rewords an older watcher's refusal of a request with features.
func nameFeatures(err error, features []string) error {
	var failure *model.Error
	if len(features) > 0 && errors.As(err, &failure) && (failure.Message == unknownRoute || strings.HasSuffix(failure.Message, notForwarded)) {
		return tooOld(features)
	}
	return err
}
