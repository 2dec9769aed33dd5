"""The glue between the frameworks and the recorder in stepscope._native. It finds the places to hook."""
