"""The application: wires the pipeline, DICOM and the database together."""

__version__ = "0.1.0"
