package proc

import (
	"slices"
	"strings"
)

// mpsServer begins the names of the MPS server and its control daemon.
const mpsServer = "nvidia-cuda-mps"

var displayServers = []string{
	"X", "Xorg", "Xorg.bin", "Xwayland", "Xvnc", "Xtigervnc", "gnome-shell", "mutter", "kwin", "kwin_x11", "kwin_wayland",
	"cinnamon", "cosmic-comp", "gamescope", "Hyprland", "labwc", "niri", "sway", "wayfire", "weston",
}

// A desktop's own programs draw with Vulkan or encode video, for which the
// driver lists them as computing. Only their names tell them from real work.
var (
	desktopPrograms = []string{
		"nautilus", "ptyxis", "kgx", "loupe", "papers", "showtime", "baobab", "gjs", "snap-store", "snapd-desktop-integration",
		"plasmashell", "krunner", "ksmserver", "kscreenlocker_greet", "krdpserver", "dolphin", "konsole", "xwaylandvideobridge",
		"xfwm4", "picom", "nxnode.bin",
	}
	desktopFamilies = []string{"gnome-", "gsd-", "mutter-", "plasma-", "cosmic-", "sddm-greeter", "xdg-desktop-portal"}
)

// IsServer reports whether the program with this name is a display or MPS server.
func IsServer(name string) bool {
	return slices.Contains(displayServers, name) || strings.HasPrefix(name, mpsServer)
}

// IsDesktop reports whether the program with this name is part of a desktop.
func IsDesktop(name string) bool {
	return slices.Contains(displayServers, name) || slices.Contains(desktopPrograms, name) ||
		slices.ContainsFunc(desktopFamilies, func(family string) bool { return strings.HasPrefix(name, family) })
}
