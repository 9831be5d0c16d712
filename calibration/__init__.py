"""The calibration study: how often each test rejects, by simulation."""
