package logs

import (
	"strings"
	"testing"
)

// gpustatLoop returns two samples with these lines, a minute apart.
func gpustatLoop(lines string) string {
	sample := "gpu01       Sat Mar 14 13:00:00 2026  550.54.15\n" + lines + "\n"
	return sample + replace(sample, "13:00", "13:01")
}

// twice words two samples that are a minute apart.
func twice(gpus string) string {
	return "03-14 13:00:00 1m0s " + gpus + "\n03-14 13:01:00 1m0s " + gpus
}

func TestGpustatWithAnyFlags(t *testing.T) {
	const (
		gpu     = "[0] Tesla T4 | 71°C,  50 % |   900 / 15360 MB |"
		alice   = "0:50/900/?[alice compute 800]"
		noUsers = "\na: names programs and no users; add -u to gpustat"
	)
	for lines, want := range map[string]string{
		gpu:                              "0:50/900/?[]",
		gpu + " alice(800M)":             alice,
		gpu + " alice/7(800M)":           alice,
		gpu + " alice:ray::Run()(800M)":  alice,
		gpu + " alice:a b/7(800M)":       alice,
		gpu + " (Not Supported)":         "0:50/900/?",
		strings.TrimSuffix(gpu, " |"):    "0:50/900/?",
		replace(gpu, "  900", "14000"):   "0:50/14000/?",
		gpu + " root(4M) gdm(90M) ?(?M)": "0:50/900/?[root graphics 4 gdm graphics 90  compute ?]",

		gpu + " a.out/7(300M) python3/8(500M)": "0:50/900/?[ compute 300  compute 500]" + noUsers,

		gpu + " root(300M) bob(500M)\n ├─   7 (  1%, 90MB): /usr/lib/xorg/Xorg vt2\n └─   8 ( 99%,  2GB): python a.py 2026-01-01 10:00": "0:50/900/?[root graphics 300 bob compute 500]",

		"[0] 71\xb0C, 110 %,  50 % (E:   1 %  D:   2 %),  20 /  70 W |   900 / 15360 MB | alice(800M)":   "0:50/900/20[alice compute 800]",
		"[3] T4 | ??°C,  ?? %,   20 W |   900 / 15360 MB |\n[4] ((Unknown Error)) | ?°C, ? % | ? / ? MB": "3:?/900/20[] 4:?/?/?(lost)",

		"\x1b[36m[0]\x1b(B\x1b[m \x1b[34mT4\x1b[0;10m |\x1b[1m\x1b[31m 71°C\x1b[m\x0f, 50 % | 900 / 15360 MB | \x1b[90malice\x1b[m(\x1b[33m800M\x1b[m)\x1b[K": alice,
	} {
		gpus, note, _ := strings.Cut(want, "\n")
		expect(t, read(t, Options{}, gpustatLoop(lines)), strings.TrimSpace(twice("gpu01 "+gpus)+"\n"+note))
	}
}

func TestTheTimeOfPrintedOutput(t *testing.T) {
	loop := func(above string) string {
		sample := above + "\n[0] T4 | 71'C, 50 % | 9 / 15 MB |\n{'loss': 0.3}\n"
		return sample + replace(sample, "13:00", "13:01", "01:00:00", "01:01:00", "200", "260")
	}
	for _, above := range []string{
		"Sat Mar 14 13:00:00 UTC 2026", "Sat Mar 14 01:00:00 PM UTC 2026", "Sat 14 Mar 2026 01:00:00 PM UTC", "Sat  14 Mar 13:00:00 GMT 2026",
		"Sat, 14 Mar 2026 13:00:00 +0000", "=== 2026-03-14 13:00:00 ===", "Time: 2026-03-14T13:00:00Z\nrun 7", "1773493200",
		"2026年 03月 14日 星期六 13:00:00 UTC",
	} {
		expect(t, read(t, Options{}, loop(above)), twice("0:50/9/?[]"))
	}
	for _, above := range []string{"gpu01  Sat Mar 14 13:00:00 2026", "Sat Mar 14 12:59:59 CET 2026\ngpu01   2026-03-14 13:00:00  None"} {
		expect(t, read(t, Options{}, loop(above)), twice("gpu01 0:50/9/?[]"))
	}
	if got := read(t, Options{}, loop("Sat Mar 14 13:00:00 CET 2026")); !strings.Contains(got, "is in another time zone; set TZ") {
		t.Error(got)
	}
}

func TestEachHostOfAFileHasItsOwnSpacing(t *testing.T) {
	log := gpustatLoop("[0] T4 | 71'C, 50 % | 9 / 15 MB\ngpu02  Sat Mar 14 13:00:01 2026\n[0] T4 | 71'C, 7 % | 9 / 15 MB")
	expect(t, read(t, Options{}, log),
		"03-14 13:00:00 1m0s gpu01 0:50/9/?", "03-14 13:00:01 1m0s gpu02 0:7/9/?", "03-14 13:01:00 1m0s gpu01 0:50/9/?", "03-14 13:01:01 1m0s gpu02 0:7/9/?")
}

func TestACutLineOfGpustat(t *testing.T) {
	log := gpustatLoop("[0] T4 | 71'C, 50 % | 900 / 15360 MB | alice(800M)")
	for _, end := range []string{"alice(80", "900 / 15"} {
		cut := replace(log, "13:01", "13:02")
		cut = cut[strings.LastIndex(cut, "gpu01") : strings.LastIndex(cut, end)+len(end)]
		expect(t, read(t, Options{}, log+cut), twice("gpu01 0:50/900/?[alice compute 800]"), "a:6: "+errNotGpustat.Error(), "a: skipped 1 bad line")
	}
}

// The tables of three generations of drivers, made narrower.
const (
	smi580 = `+----------------------------------------------------------------------------+
| NVIDIA-SMI 580.95.05     Driver Version: 580.95.05     CUDA Version: 13.0  |
+-------------------------------+-----------------------+--------------------+
| GPU  Name       Persistence-M | Bus-Id         Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf Pwr:Usage/Cap |          Memory-Usage | GPU-Util  Compute M. |
|                               |                       |             MIG M. |
|===============================+=======================+====================|
|   0  NVIDIA B200          On  |  00000000:01:00.0 Off |                  0 |
|100%   60C   P0  1000W / 1000W |   9010MiB / 183359MiB |    50%  E. Process |
|                               |                       |           Disabled |
+-------------------------------+-----------------------+--------------------+
|   1  NVIDIA B200          On  |  00000000:02:00.0 Off |                  0 |
|ERR!   30C   P0   ERR! / 1000W |    700MiB / 183359MiB |    N/A     Default |
|                               |                       |            Enabled |
+-------------------------------+-----------------------+--------------------+

+----------------------------------------------------------------------------+
| MIG devices:                                                               |
+------------------+--------------------+-----------+------------------------+
| GPU  GI  CI  MIG |       Memory-Usage |        Vol|        Shared          |
|==================+====================+===========+========================|
|  1    9   0   0  |  690MiB /  9728MiB | 14      0 |  1   0    0    0    0  |
+------------------+--------------------+-----------+------------------------+

+----------------------------------------------------------------------------+
| Processes:                                                                 |
|  GPU   GI   CI     PID   Type   Process name                    GPU Memory |
|        ID   ID                                                  Usage      |
|============================================================================|
|    0   N/A  N/A    900    C+G   /usr/bin/nautilus --service           4MiB |
|    0   N/A  N/A   4242      C   ...envs/my env/bin/python          9000MiB |
|    1     9    0   4243      C   python                              680MiB |
+----------------------------------------------------------------------------+
`
	smi390 = `+---------------------------------------------------------------------+
| NVIDIA-SMI 390.48              Driver Version: 390.48               |
|-------------------------------+----------------------+--------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+==============|
|   0  GeForce GTX 108...  Off  | 00000000:01:00.0  On |          N/A |
| 23%   35C    P8    17W / 250W |    300MiB / 11178MiB |  2%  Default |
+-------------------------------+----------------------+--------------+
|   1  GeForce GTX 108...  Off  | 00000000:02:00.0 Off |          N/A |
| 80%   85C    P2   240W / 250W |  10900MiB / 11178MiB | 99%  Default |
+-------------------------------+----------------------+--------------+

+---------------------------------------------------------------------+
| Processes:                                               GPU Memory |
|  GPU       PID   Type   Process name                     Usage      |
|=====================================================================|
|    0      1200      G   compiz                               290MiB |
+---------------------------------------------------------------------+
`
	smi340 = `+------------------------------------------------------+
| NVIDIA-SMI 340.98     Driver Version: 340.98         |
|-------------------------------+----------------------+--------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+==============|
|   0  GeForce 210         On   | 0000:07:00.0     N/A |          N/A |
| N/A   41C   P12    N/A /  N/A |       2MB /  1023MB  | N/A  Default |
+-------------------------------+----------------------+--------------+
|   1  Tesla K20m          On   | 0000:08:00.0     Off |            0 |
| N/A   41C    P0   100W / 225W |     500MB /  4799MB  | 70%  Default |
+-------------------------------+----------------------+--------------+

+---------------------------------------------------------------------+
| Compute processes:                                       GPU Memory |
|  GPU       PID  Process name                             Usage      |
|=====================================================================|
|    0            Not Supported                                       |
|    1      3100  ./caffe                                      490MiB |
+---------------------------------------------------------------------+
`
)

func smiLoop(table string) string {
	return "Sat Mar 14 12:59:59 CET 2026\nSat Mar 14 13:00:00 2026   \n" + table + "{'loss': 0.3}\n| a | b |\nSat Mar 14 13:01:00 2026   \n" + table
}

func TestTablesOfNvidiaSMI(t *testing.T) {
	const old = "0:2/300/17[ graphics 290] 1:99/10900/240" // GPU 1's process is in another container
	for table, want := range map[string]string{
		smi580: "0:50/9010/1000[ graphics 4  compute 9000] 1:?/700/?[ compute 680]",
		smi390: old,
		smi340: "0:?/2/? 1:70/500/100[ compute 490]",
		replace(smi390, "0      1200      G   compiz   ", "No running processes found", "290MiB", ""): "0:2/300/17[] 1:99/10900/240",
		replace(smi390, "G   compiz", `C+G   C:\Windows\explorer.exe`, "290MiB", "N/A"):               "0:2/300/17[ graphics ?] 1:99/10900/240",
	} {
		expect(t, read(t, Options{}, smiLoop(table)), twice(want))
	}
	log := smiLoop(smi390)
	expect(t, read(t, Options{}, log[:strings.LastIndex(log, "|    0 ")]), "03-14 13:00:00 1m0s "+old, "03-14 13:01:00 1m0s 0:2/300/17 1:99/10900/240")
}

func TestOneTableAboveALogIsOtherText(t *testing.T) {
	expect(t, read(t, Options{}, "Sat Mar 14 12:59:59 2026\n"+smi390+smiHeader+smiRows), smiRead, "a: skipped 19 lines of other text above line 21")
}

func TestMuchTextAroundTheSamplesOfALoop(t *testing.T) {
	gpustat := gpustatLoop("[0] T4 | 71'C, 50 % | 9 / 15 MB\n{'loss': 0.3}")
	for _, other := range []string{"{'loss': 0.3}\n", `{"loss": 0.3}` + "\n", "2026-03-14 13:00:01,123 INFO step 3, loss 0.3\n", "epoch 1, 50%, 3 it/s\n"} {
		much := strings.Repeat(other, 2*headLines)
		for _, log := range []string{gpustat, smiLoop(smi390)} {
			want := read(t, Options{}, log)
			expect(t, read(t, Options{}, replace(log, "{'loss': 0.3}\n", much)), want)
			expect(t, read(t, Options{}, much+log), want)
		}
	}
}
