package model

import (
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// An Estimate says when something will happen: by Early with a chance of 10%, by
// Likely with 50%, and by Late with 90%. Each is nil if it is unknown.
type Estimate struct {
	Early  *time.Time `json:"early"`
	Likely *time.Time `json:"likely"`
	Late   *time.Time `json:"late"`
}

// Compare orders estimates by their likely times, with the unknown ones last.
func (e Estimate) Compare(other Estimate) int {
	switch {
	case e.Likely != nil && other.Likely != nil:
		return e.Likely.Compare(*other.Likely)
	case e.Likely != nil:
		return -1
	case other.Likely != nil:
		return 1
	}
	return 0
}

// A GPUForecast says when a busy GPU will be free.
type GPUForecast struct {
	Host string `json:"host"`
	GPU  int    `json:"gpu"`
	// User and Since are those of the holder who is likely to stay longest.
	User  sampler.Text `json:"user"`
	Since *time.Time   `json:"since"`
	// SinceUnseen is set if that holder was there at Since, and may have begun earlier.
	SinceUnseen bool `json:"since_unseen,omitempty"`
	// Others counts the further users on the GPU.
	Others int `json:"others,omitempty"`
	Estimate
	// Basis says what the estimate rests on, or why there is none.
	Basis string `json:"basis"`
}

// A CountForecast says when a number of GPUs will be free for a new request.
type CountForecast struct {
	Host string `json:"host"`
	GPUs int    `json:"gpus"`
	Estimate
	Basis string `json:"basis"`
}

// A ForecastRequest asks for a Forecast, and unless GPUs is zero for its Count.
type ForecastRequest struct {
	GPUs int `json:"gpus,omitempty"`
}

// A Forecast is what is expected of a host as of Time.
type Forecast struct {
	Time  time.Time      `json:"time"`
	Busy  []GPUForecast  `json:"busy"`
	Count *CountForecast `json:"count,omitempty"`
	// Learning is set while the watcher has yet to read its history.
	Learning bool `json:"learning,omitempty"`
}
