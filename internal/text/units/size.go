package units

import (
	"fmt"
	"strings"
)

// sizeUnits is in MiB. G and GB mean GiB, as they do on a card's box.
var sizeUnits = map[string]float64{
	"b": 1.0 / (1 << 20),
	"k": 1.0 / (1 << 10), "kb": 1.0 / (1 << 10), "kib": 1.0 / (1 << 10),
	"m": 1, "mb": 1, "mib": 1,
	"g": 1 << 10, "gb": 1 << 10, "gib": 1 << 10,
	"t": 1 << 20, "tb": 1 << 20, "tib": 1 << 20,
}

// ParseSize reads 20GiB, 20G, "20 GB" or 512MiB, and returns MiB. It refuses
// a bare number other than 0.
func ParseSize(s string) (float64, error) {
	s = strings.TrimSpace(s)
	n, unit, rest, ok := quantity(s)
	if ok && unit == "" && rest == "" {
		if n == 0 {
			return 0, nil
		}
		return 0, fmt.Errorf("size %q needs a unit; write %sGiB or %sMiB", s, s, s)
	}
	scale, known := sizeUnits[unit]
	if !ok || !known || rest != "" {
		return 0, fmt.Errorf("%q is not a size; write one such as 20GiB or 512MiB", s)
	}
	if n*scale > 1<<30 {
		return 0, fmt.Errorf("size %q is over the limit of 1024TiB", s)
	}
	return n * scale, nil
}

// FormatSize writes MiB for people: 512 MiB, 20.6 GiB, 80 GiB.
func FormatSize(mib float64) string {
	if mib < 1024 {
		return fmt.Sprintf("%.0f MiB", mib)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", mib/1024), ".0") + " GiB"
}
