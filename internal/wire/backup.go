package wire

// BackupType is the content type of a backup.
const BackupType = "application/octet-stream"

// BackupRequest asks for a backup.
type BackupRequest struct {
	Final bool     `json:"final,omitempty"`
	Wait  Duration `json:"wait,omitempty"`
}
