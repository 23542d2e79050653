"""The application: wires the pipeline, DICOM and the database together."""

__version__ = "0.2.0"
