package model

import "time"

// A DeviceState is what a watcher remembers of one GPU.
type DeviceState struct {
	UUID    string `json:"uuid"`
	Index   int    `json:"index"`
	Drained string `json:"drained,omitempty"`
	// Fault stays until an undrain, or until FaultBoot is no longer this boot.
	Fault     string `json:"fault,omitempty"`
	FaultBoot string `json:"fault_boot,omitempty"`
	// ClearingFault is one that stays for as long as the driver reports it.
	ClearingFault string `json:"clearing_fault,omitempty"`
	Lost          bool   `json:"lost,omitempty"`
	// Occupied is set while an outsider is there, so that LastOutsider need be
	// written only when the last one leaves.
	Occupied     bool      `json:"occupied,omitempty"`
	LastOutsider time.Time `json:"last_outsider,omitzero"`
}
