package sampler

import (
	"cmp"
	"fmt"
)

// An Xid is the number of an error that the driver reports for a GPU.
type Xid int

// An xidAction is what NVIDIA's catalog advises after an Xid.
type xidAction int

const (
	resetGPU xidAction = iota // also after an Xid that is not listed
	rebootHost
	restartProgram
	noAction
)

var xids = map[Xid]struct {
	action  xidAction
	meaning string
}{
	8:   {restartProgram, "the GPU stopped a program's work"},
	11:  {restartProgram, "a program sent bad commands"},
	13:  {restartProgram, "a program's code failed on the GPU"},
	25:  {restartProgram, "a program sent bad commands"},
	31:  {restartProgram, "a program used a bad memory address"},
	32:  {restartProgram, "a program sent bad commands"},
	39:  {restartProgram, "a memory copy failed"},
	40:  {restartProgram, "a memory copy failed"},
	41:  {restartProgram, "a memory copy failed"},
	43:  {restartProgram, "the GPU stopped a program's work"},
	45:  {restartProgram, "the driver removed a program's unfinished work"},
	68:  {restartProgram, "video decoding failed"},
	69:  {restartProgram, "a program sent bad commands"},
	94:  {restartProgram, "a memory error hit one program"},
	109: {restartProgram, "a program did not give way in time"},

	63:  {noAction, "a weak row of memory was marked for replacement"},
	92:  {noAction, "many memory errors were corrected"},
	93:  {noAction, "the card's error log was written too often"},
	121: {noAction, "an error on the link to the CPU was corrected"},
	137: {noAction, "an access over NVLink was refused"},

	48:  {resetGPU, "a memory error could not be corrected"},
	62:  {resetGPU, "the card's controller has stopped"},
	64:  {resetGPU, "a bad row of memory could not be replaced"},
	74:  {resetGPU, "an NVLink has failed"},
	79:  {rebootHost, "the card has fallen off the bus"},
	95:  {resetGPU, "a memory error hit every program"},
	119: {resetGPU, "the card's firmware does not answer"},
	120: {resetGPU, "the card's firmware has failed"},
	140: {resetGPU, "a memory error could not be repaired"},
}

// String says what happened, and gives the number.
func (x Xid) String() string {
	return fmt.Sprintf("%s (Xid %d)", cmp.Or(xids[x].meaning, "an error occurred"), int(x))
}

// StopsProgram reports whether a program must be restarted, on a GPU that is sound.
func (x Xid) StopsProgram() bool { return xids[x].action == restartProgram }

// Fault says why the GPU must be taken out of service, and what to do. It is
// empty if the GPU is sound.
func (x Xid) Fault() string {
	switch xids[x].action {
	case resetGPU:
		return x.String() + "; reboot, or reset the GPU as `gpuwatch help undrain` shows"
	case rebootHost:
		return x.String() + "; reboot, and check the card's power and cooling"
	}
	return ""
}
