"""Running a job under the study's lock, in this process or a detached one, with progress and cancellation."""
