package driver

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Field is something that a card tells. Each can be made to Fail.
type Field string

// The fields that can also be Set.
const (
	Util       Field = "util"
	Memory     Field = "memory" // MiB in use that no process accounts for
	Total      Field = "total"  // MiB
	Temp       Field = "temp"
	Power      Field = "power" // mW
	PowerLimit Field = "limit" // mW
	Fan        Field = "fan"
	Encoder    Field = "encoder"
	Decoder    Field = "decoder"
	Bus        Field = "bus" // the PCI bus number

	Persistence Field = "persistence" // 1 while the mode is on, as it is at first
	Throttle    Field = "throttle"    // the bits of NVML's reasons for slower clocks
	Recovery    Field = "recovery"    // NVML's recovery action
	Remap       Field = "remap"       // 1 if a row remapping is pending, 2 if one has failed
)

// The fields that can only Fail.
const (
	ComputeList  Field = "compute"
	GraphicsList Field = "graphics"
	MPSList      Field = "mps"
	ProcessUtil  Field = "process-util"
	MemoryV2     Field = "memory-v2" // the newer of the two calls for Memory
	Events       Field = "events"
	Everything   Field = "all"
)

// A Code is what an NVML call returns.
type Code int

// The codes that tests need.
const (
	OK              Code = 0
	NotSupported    Code = 3
	NoPermission    Code = 4
	NotLoaded       Code = 9
	Lost            Code = 15
	VersionMismatch Code = 18
	Unknown         Code = 999
)

// Set changes one figure of a GPU.
func (d *Driver) Set(gpu int, field Field, value int) { d.send("set %d %s %d", gpu, field, value) }

// SetLoad sets a GPU's utilization and used MiB, to which its processes' are added.
func (d *Driver) SetLoad(gpu, util, memory int) {
	d.send("set %d util %d\nset %[1]d memory %[3]d", gpu, util, memory)
}

// SetName changes a GPU's model, for those who open the driver afterwards.
func (d *Driver) SetName(gpu int, name string) { d.send("name %d %s", gpu, name) }

// SetMIG turns a GPU's MIG mode on or off. While it is on, there is no utilization.
func (d *Driver) SetMIG(gpu int, on bool) { d.Set(gpu, "mig", bit(on)) }

// Split turns MIG on, and makes instances with new UUIDs in place of any that there
// were. It takes a profile such as "1g.10gb" for each slot, or "-" for a gap.
func (d *Driver) Split(gpu int, profiles ...string) {
	d.send("split %d %s", gpu, strings.Join(profiles, ","))
}

// Instance returns the number that stands for an instance in AddProcess.
func Instance(gpu, slot int) int {
	const maxGPUs, slots = 64, 7
	return maxGPUs + gpu*slots + slot
}

// InstanceUUID returns that of an instance of a GPU that has been split once.
func InstanceUUID(gpu, slot int) string {
	return fmt.Sprintf("MIG-57a4d140-0001-4000-8000-%012d", Instance(gpu, slot))
}

// SetMode changes a GPU's compute mode.
func (d *Driver) SetMode(gpu int, mode sampler.ComputeMode) {
	d.Set(gpu, "mode", map[sampler.ComputeMode]int{sampler.Prohibited: 2, sampler.Exclusive: 3}[mode])
}

// A Process is a program on a GPU. It leaves when it exits, and takes its
// memory and utilization with it.
type Process struct {
	PID int
	// Kind is Compute unless set.
	Kind sampler.Kind
	// Memory is in MiB. If negative, the driver does not know it, as on WSL.
	Memory int
	Util   int
	// Stays keeps it listed whether or not there is such a process.
	Stays bool
}

// UnresolvablePID is above the kernel's limit, so that no process has it.
const UnresolvablePID = 1<<22 + 1

// AddProcess puts a process on a GPU, in place of one of that PID and kind.
func (d *Driver) AddProcess(gpu int, p Process) {
	start := "stay"
	if !p.Stays {
		id, _ := proc.Find(p.PID) // one that is gone is never listed
		start = fmt.Sprint(id.Start)
	}
	d.send("process %d %d %s %d %d %s", gpu, p.PID, cmp.Or(p.Kind, sampler.Compute), p.Memory, p.Util, start)
}

// RemoveProcess takes a process off every GPU.
func (d *Driver) RemoveProcess(pid int) { d.send("end %d", pid) }

// Occupy returns a shell command by which a script puts itself on the GPUs of
// its CUDA_VISIBLE_DEVICES, or on GPU 0, until it exits. It needs no variable of Env.
func (d *Driver) Occupy(memory, util int) string {
	// The 0 keeps the line whole if a signal ends cut.
	const script = `echo "process ${CUDA_VISIBLE_DEVICES:-0} $$ compute %d %d 0$(cut -d' ' -f22 /proc/$$/stat)" >>'%s'`
	return fmt.Sprintf(script, memory, util, d.journal())
}

// Fail makes the calls for a field return code. OK mends them.
func (d *Driver) Fail(gpu int, field Field, code Code) { d.send("fail %d %s %d", gpu, field, code) }

// Lose makes a GPU fall off the bus.
func (d *Driver) Lose(gpu int) { d.Fail(gpu, Everything, Lost) }

// Unlist loses a GPU so thoroughly that the driver numbers the others anew.
func (d *Driver) Unlist(gpu int) { d.send("fail %d all %d\nset %[1]d unlisted 1", gpu, Lost) }

// Recover undoes Lose and Unlist.
func (d *Driver) Recover(gpu int) { d.send("fail %d all 0\nset %[1]d unlisted 0", gpu) }

// Xid reports an error to those who listen for this GPU's events by now.
func (d *Driver) Xid(gpu, xid int) { d.send("xid %d %d", gpu, xid) }

// FailInit makes nvmlInit return code, while handles that are open go on working. OK mends it.
func (d *Driver) FailInit(code Code) { d.send("init %d", code) }

// Hang makes every call block, until it is called with false.
func (d *Driver) Hang(on bool) { d.send("hang %d", bit(on)) }

// Slow makes every call take this long, and nvmlInit longer by init. A sample
// makes about 14 calls for each GPU.
func (d *Driver) Slow(call, init time.Duration) {
	d.send("slow %d %d", call.Microseconds(), init.Microseconds())
}

// Without takes symbols out of the library, for the programs that start
// afterwards. With none it restores them all.
func (d *Driver) Without(symbols ...string) { must(install(d.library(), symbols...)) }

// Garble gives the programs that start afterwards the process lists of driver 535.54.
func (d *Driver) Garble() { d.Without("nvmlDeviceGetRunningProcessDetailList") }

// Link joins two GPUs by one more NVLink.
func (d *Driver) Link(a, b int) { d.send("link %d %d\nlink %[2]d %[1]d", a, b) }

// LinkToSwitch joins GPUs to the NVSwitch.
func (d *Driver) LinkToSwitch(gpus ...int) {
	for _, gpu := range gpus {
		d.send("link %d -1", gpu)
	}
}

// An Ancestor is the nearest thing that two GPUs share on PCIe.
type Ancestor int

// The ancestors, nearest first. GPUs start with System.
const (
	PCIeSwitch Ancestor = 10
	HostBridge Ancestor = 30
	NUMANode   Ancestor = 40
	System     Ancestor = 50
)

// SetAncestor sets how close two GPUs are on PCIe.
func (d *Driver) SetAncestor(a, b int, ancestor Ancestor) {
	d.send("ancestor %d %d %d\nancestor %[2]d %[1]d %[3]d", a, b, ancestor)
}

func bit(on bool) int {
	if on {
		return 1
	}
	return 0
}
