package lab

import "errors"

// FirmwareDisk is the disk that a host needs for SetIdentity. Without it the
// host has no identity, and never the machine's.
const FirmwareDisk = "/sys/class/dmi"

// SetIdentity sets the system UUID and the board's asset tag, which on EC2 is
// the instance id, as the host's firmware reports them.
func (h *Host) SetIdentity(systemUUID, assetTag string) error {
	return errors.Join(
		h.WriteFile(FirmwareDisk+"/id/product_uuid", systemUUID+"\n", 0o400),
		h.WriteFile(FirmwareDisk+"/id/board_asset_tag", assetTag+"\n", 0o444))
}
