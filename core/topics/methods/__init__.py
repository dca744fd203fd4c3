"""The methods that fit one slice's topics. Each is a `TopicMethod`, registered in `core/config/topic_methods.py`."""
