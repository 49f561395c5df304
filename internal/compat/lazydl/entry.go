package lazydl

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// A rawEntry is an entry as it was read, with its place in Redis.
type rawEntry struct {
	// key lacks the prefix, and field is empty in a list.
	key, field, value string
}

// An entry is a training program's record of itself.
type entry struct {
	TaskID json.RawMessage `json:"task_id"`
	PID    json.RawMessage `json:"system_pid"`
	// Releases of lazydl differ in what they call the GPUs.
	ProcessingUnit json.RawMessage `json:"processing_unit"`
	CUDADevices    json.RawMessage `json:"cuda_devices"`
	CUDA           json.RawMessage `json:"cuda"`
}

func parseEntry(value string) (e entry, pid int, err error) {
	if json.Unmarshal([]byte(value), &e) != nil {
		return e, 0, errors.New("it is not a JSON object")
	}
	n, err := strconv.ParseInt(scalar(e.PID), 10, 32)
	if err != nil || n <= 0 {
		return e, 0, errors.New("its system_pid is not a PID")
	}
	return e, int(n), nil
}

// scalar returns a string's content, nothing for null, and all else as it is written.
func scalar(raw json.RawMessage) string {
	var s string
	if json.Unmarshal(raw, &s) != nil {
		s = string(raw)
	}
	return strings.TrimSpace(s)
}

// gpus reads "0,1", and also 0 and [0, 1]. A program on the CPU says -1 or nothing.
func (e entry) gpus() ([]int, error) {
	var indices []int
	list := cmp.Or(scalar(e.ProcessingUnit), scalar(e.CUDADevices), scalar(e.CUDA))
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(`[], "`, r) }) {
		index, err := strconv.Atoi(word)
		if err != nil {
			return nil, errors.New(`its GPUs are not a list such as "0,1"`)
		}
		if index >= 0 {
			indices = append(indices, index)
		}
	}
	slices.Sort(indices)
	return slices.Compact(indices), nil
}
