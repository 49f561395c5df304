package sweep

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// ParseJobs reads words such as 7, 3-9, 1,2 and gpu02:7. A host applies to the
// rest of its word, so gpu02:7,8 names two jobs there. Ranges are not expanded,
// and may be of any length.
func ParseJobs(words []string) ([]model.JobRange, error) {
	var refs []model.JobRange
	for _, word := range words {
		host := ""
		for item := range strings.SplitSeq(word, ",") {
			colon := strings.LastIndexByte(item, ':')
			if colon >= 0 {
				host = strings.TrimSpace(item[:colon])
			}
			from, to, err := parseRange(item[colon+1:])
			switch {
			case err != nil:
			case from == 0:
				err = errors.New("ids start at 1")
			case colon >= 0 && host == "":
				err = errors.New("the host is missing")
			}
			if err != nil {
				return nil, fmt.Errorf("job %q: %w; write 7, 3-9, 1,2 or HOST:7", word, err)
			}
			refs = append(refs, model.JobRange{Host: host, From: from, To: to})
		}
	}
	return refs, nil
}

func parseArray(list string) ([]int, error) {
	if strings.Contains(list, "%") {
		return nil, fmt.Errorf("--array %q: to limit how many run at once, use --max-running", list)
	}
	var indices []int
	seen := map[int64]bool{}
	for item := range strings.SplitSeq(list, ",") {
		from, to, step, err := parseSteps(item)
		if err != nil {
			return nil, fmt.Errorf("--array %q: %w; write 1-8, 1,3,5-7 or 0-10:2", list, err)
		}
		steps := (to - from) / step
		if steps >= int64(MaxMembers-len(indices)) {
			return nil, fmt.Errorf("--array %q is over the limit of %d jobs; split it", list, MaxMembers)
		}
		for i := range steps + 1 {
			index := from + i*step
			if seen[index] {
				return nil, fmt.Errorf("--array %q has %d twice", list, index)
			}
			seen[index] = true
			indices = append(indices, int(index))
		}
	}
	return indices, nil
}

// parseSteps reads a range with an optional :STEP.
func parseSteps(s string) (from, to, step int64, err error) {
	span, stride, stepped := strings.Cut(s, ":")
	if from, to, err = parseRange(span); err != nil || !stepped {
		return from, to, 1, err
	}
	if step, err = parseNumber(stride); err == nil && (step == 0 || !strings.Contains(span, "-")) {
		err = errors.New("a step follows a range, and is at least 1")
	}
	return from, to, step, err
}

// parseRange reads N or N-M.
func parseRange(s string) (from, to int64, err error) {
	first, last, isRange := strings.Cut(s, "-")
	if from, err = parseNumber(first); err != nil || !isRange {
		return from, from, err
	}
	if to, err = parseNumber(last); err == nil && to < from {
		err = fmt.Errorf("%d-%d runs backwards", from, to)
	}
	return from, to, err
}

func parseNumber(s string) (int64, error) {
	s = strings.TrimSpace(s)
	n, err := strconv.ParseUint(s, 10, 63)
	switch {
	case s == "":
		return 0, errors.New("a number is missing")
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s is too large", s)
	case err != nil:
		return 0, fmt.Errorf("%q is not a whole number", s)
	}
	return int64(n), nil
}
