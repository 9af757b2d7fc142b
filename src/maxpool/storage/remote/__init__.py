"""Files behind URLs. obstore signs, retries and uploads; a local job imports none of this."""
