"""What the statistics' columns are called, on the page and in the terminal."""

UNKNOWN_SCANNER = "Unknown scanner"
STUDIES = {
    "month": "Month",
    "scanner": "Scanner",
    "model": "Model",
    "studies": "Studies",
    "refused": "Refused",
    "refused_percent": "Refused (%)",
    "median_turnaround_s": "Median turnaround (s)",
    "reanalysed": "Analysed again",
    "corrected": "Corrected",
    "ef_corrected": "LV EF changed",
    "mean_ef_correction": "Mean change of LV EF (points)",
    "reviewed": "Decided",
    "accepted_unchanged": "Signed unchanged",
    "accepted_edited": "Signed after edits",
    "rejected": "Rejected",
    "no_label": "No pattern suggested",
    "agreed": "Pattern kept",
    "agreement_percent": "Pattern kept (%)",
}
VALUES = {
    "month": "Month",
    "scanner": "Scanner",
    "measurement": "Measurement",
    "measured": "Studies measured",
    "mean": "Machine's mean",
    "edited": "Signed after an edit",
    "bias": "Bias",
    "limit_low": "Lower limit",
    "limit_high": "Upper limit",
    "with_interval": "Had an interval",
    "in_interval": "In the interval",
    "in_interval_percent": "In the interval (%)",
    "unchanged": "Signed unchanged",
    "supplied": "Machine gave none",
}
