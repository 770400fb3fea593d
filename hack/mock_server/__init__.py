"""An OpenAI-compatible inference server whose true behaviour is known.

`scheduler` batches as vLLM does. `pace` drives it in real time behind `app`'s HTTP routes, and `virtual`
drives it in virtual time, where `truth` finds the capacity of any server, such as one from `drawn`.
"""
