package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// exclusiveFlags lets a command take at most one of these flags. It checks them
// with the arguments, ahead of cobra's own check, whose words few would follow.
func exclusiveFlags(cmd *cobra.Command, names ...string) {
	cmd.MarkFlagsMutuallyExclusive(names...) // for completion
	checkArgs := cmd.Args
	if checkArgs == nil {
		checkArgs = cobra.ArbitraryArgs
	}
	cmd.Args = cobra.MatchAll(checkArgs, func(cmd *cobra.Command, _ []string) error {
		given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !cmd.Flags().Changed(name) })
		if len(given) > 1 {
			return fmt.Errorf("--%s and --%s do not go together; leave one out", given[0], given[1])
		}
		return nil
	})
}

// A textFlag refuses to be empty, which is what a variable that is not set gives.
type textFlag string

func (*textFlag) Type() string   { return "TEXT" }
func (*textFlag) String() string { return "" }

func (f *textFlag) Set(s string) error {
	if *f = textFlag(s); s == "" {
		return errors.New("it is empty; give a value, or leave the flag out")
	}
	return nil
}

// A durationFlag takes 90s, 2d or "5 min": flags.Var((*durationFlag)(&d), …).
type durationFlag time.Duration

func (*durationFlag) Type() string { return "DURATION" }

func (f *durationFlag) Set(s string) error {
	d, err := units.ParseDuration(s)
	*f = durationFlag(d)
	return err
}

func (f *durationFlag) String() string {
	if *f == 0 {
		return ""
	}
	return units.FormatDuration(time.Duration(*f))
}

// A timeFlag takes 14:00, "thu 14:00" or +2h.
type timeFlag time.Time

func (*timeFlag) Type() string { return "TIME" }

func (f *timeFlag) String() string {
	if t := time.Time(*f); !t.IsZero() {
		return t.Local().Format("2006-01-02 15:04")
	}
	return ""
}

func (f *timeFlag) Set(s string) error {
	t, err := units.ParseTime(s, time.Now())
	*f = timeFlag(t)
	return err
}

// A newBeginFlag is a timeFlag that "now" or an empty value takes back.
type newBeginFlag time.Time

func (*newBeginFlag) Type() string   { return "TIME" }
func (*newBeginFlag) String() string { return "" }

func (f *newBeginFlag) Set(s string) error {
	if s == "" || strings.EqualFold(s, "now") {
		*f = newBeginFlag{}
		return nil
	}
	return (*timeFlag)(f).Set(s)
}

// noteTime repeats how a timeFlag was read, if it was given.
func noteTime(cmd *cobra.Command, flag string, t time.Time) {
	if t.IsZero() {
		return
	}
	distance := "in " + units.FormatDuration(time.Until(t).Round(time.Second))
	if ago := time.Since(t); ago > 0 {
		distance = units.FormatDuration(ago.Round(time.Second)) + " ago"
	}
	note(cmd, "--%s is %s (%s)", flag, t.Format("Mon 2 Jan 2006 15:04 MST"), distance)
}

// A durationsFlag takes a list: 1m,2m,5m.
type durationsFlag []time.Duration

func (*durationsFlag) Type() string   { return "D,D…" }
func (*durationsFlag) String() string { return "" }

func (f *durationsFlag) Set(s string) error {
	for word := range strings.SplitSeq(s, ",") {
		d, err := units.ParseDuration(word)
		if err != nil {
			return err
		}
		*f = append(*f, d)
	}
	return nil
}

// A sizeFlag takes 20GiB, and holds MiB.
type sizeFlag float64

func (*sizeFlag) Type() string { return "SIZE" }

func (f *sizeFlag) String() string {
	if *f == 0 {
		return ""
	}
	return strings.ReplaceAll(units.FormatSize(float64(*f)), " ", "")
}

func (f *sizeFlag) Set(s string) error {
	mib, err := units.ParseSize(s)
	*f = sizeFlag(mib)
	return err
}

// A gpuCountFlag takes a whole number of GPUs.
type gpuCountFlag int

func (*gpuCountFlag) Type() string     { return "N" }
func (f *gpuCountFlag) String() string { return strconv.Itoa(int(*f)) }

func (f *gpuCountFlag) Set(s string) error {
	count, err := strconv.ParseInt(s, 0, 0)
	*f = gpuCountFlag(count)
	switch {
	case err == nil:
		return nil
	case strings.Contains(s, ","):
		return errors.New("this flag takes the number of GPUs; to choose which ones, use --gpu-ids")
	case strings.ContainsAny(s, "./%"):
		return errors.New("the number of GPUs must be a whole number; for a part of one, use --share --memory SIZE")
	}
	return errors.New("give a whole number")
}

// An indicesFlag takes GPU indices: 0,2.
type indicesFlag []int

func (*indicesFlag) Type() string     { return "A,B" }
func (f *indicesFlag) String() string { return text.Indices(*f) }

func (f *indicesFlag) Set(s string) error {
	for word := range strings.SplitSeq(s, ",") {
		index, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || index < 0 || slices.Contains(*f, index) {
			return errors.New("name each GPU once by its index, as in 0,2")
		}
		*f = append(*f, index)
	}
	return nil
}
